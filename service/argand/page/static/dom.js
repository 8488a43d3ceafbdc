// This module builds and updates elements. Strings only ever become text nodes or attribute values.

const EVENTS = [
  "click",
  "input",
  "change",
  "submit",
  "keydown",
  "pointerdown",
  "pointermove",
  "pointerup",
  "pointerout",
];

export const byId = (id) => document.getElementById(id);

/** Set an element's attributes and children, leaving out any that is `false`. A name like `onclick` sets a handler. */
function fill(element, attributes, children) {
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.handlers[name.slice(2)] = value;
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Give `parent` these children. Its elements are patched in place, so focus, scrolling and a click under way survive.
 */
export function show(parent, ...children) {
  const focused = document.activeElement;
  updateChildren(parent, present(children));
  if (focused?.id && !focused.isConnected) byId(focused.id)?.focus({ preventScroll: true });
}

function updateChildren(parent, wanted) {
  wanted.forEach((next, place) => {
    const old = parent.childNodes[place];
    if (!old) parent.append(next);
    else if (typeof next === "string" || old.nodeName !== next.nodeName || old.id !== next.id) old.replaceWith(next);
    else update(old, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  old.handlers = next.handlers;
  if (old.nodeName === "CANVAS") return; // `plane.js` sets its size and draws on it.
  if (old.nodeName === "DETAILS") next.open = old.open;
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const { value } = next;
  updateChildren(old, [...next.childNodes]);
  const isInUse = (old.form ?? old).contains(document.activeElement);
  if (["INPUT", "SELECT"].includes(old.nodeName) && !isInUse) old.value = value;
}

// An update replaces an element's handlers, so events are delegated: the document calls the ones that it has now.
for (const type of EVENTS) {
  document.addEventListener(type, (event) => {
    for (const element of event.composedPath()) element.handlers?.[type]?.(event, element);
  });
}

// These are the cards, lists and tables that the views are made of.

import { byId, html } from "./dom.js";
import { count } from "./format.js";

const HOLD_MS = 60_000; // A pointer that rests on a list keeps its order fixed for at most this long.
const MOVES = { ArrowDown: 1, ArrowUp: -1, End: Infinity, Home: -Infinity };
let usedAt = 0;

/** This holds what a person has typed or picked within the view. It is emptied when they go to another. */
export const local = new Map();

// `main.js` listens for these. A redraw uses the data that it has, and a reload fetches the view's data first.
export const redraw = () => dispatchEvent(new Event("redraw"));
export const reload = () => dispatchEvent(new Event("reload"));

export function set(name, value, then = redraw) {
  local.set(name, value);
  then();
}

export const note = (...text) => html("p", { class: "note" }, text);
export const button = (text, onclick, more = {}) => html("button", { type: "button", onclick, ...more }, text);

export function card(id, title, tools, ...contents) {
  const heading = html("div", { class: "heading" }, html("h2", { id: `${id}-title` }, title), tools);
  return html("section", { id, class: "card", "aria-labelledby": `${id}-title` }, heading, contents);
}

export function table(headings, rows) {
  const head = html(
    "tr",
    {},
    headings.map((heading) => html("th", { scope: "col" }, heading)),
  );
  const body = rows.map((cells) =>
    html(
      "tr",
      {},
      cells.map((cell) => html("td", {}, cell)),
    ),
  );
  return html("table", {}, html("thead", {}, head), html("tbody", {}, body));
}

export const figures = (named) =>
  html(
    "dl",
    {},
    Object.entries(named).map(([name, value]) => value && html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );

export function select(name, title, options, value, onchange) {
  const choices = options.map(([own, text]) => html("option", { value: own, selected: own === value && "" }, text));
  return html("select", { id: name, "aria-label": title, onchange: (event) => onchange(event.target.value) }, choices);
}

/** Return one page of the items, and the buttons that lead to the others. */
export function paged(name, items, size, then = redraw) {
  const last = Math.max(Math.ceil(items.length / size) - 1, 0);
  const page = Math.min(local.get(`${name} page`) ?? 0, last);
  const shown = items.slice(page * size, (page + 1) * size);
  const turn = (text, to) => {
    const isPossible = to >= 0 && to <= last;
    const onclick = () => isPossible && set(`${name} page`, to, then);
    return button(text, onclick, { id: `${name}-${text.toLowerCase()}`, "aria-disabled": !isPossible && "true" });
  };
  const place = html(
    "span",
    {},
    `${count(page * size + 1)} to ${count(page * size + shown.length)} of ${count(items.length)}`,
  );
  return [
    shown,
    last > 0 && html("div", { class: "pager" }, turn("Previous", page - 1), place, turn("Next", page + 1)),
  ];
}

/** Return a list of links that is one stop for the Tab key. The arrow keys move within it. */
export function linkList(id, links) {
  for (const link of links) link.id = `${id} ${link.getAttribute("href")}`;
  const stop = links.find((link) => link.id === document.activeElement?.id) ?? links[0];
  for (const link of links) link.tabIndex = link === stop ? 0 : -1;
  const use = () => (usedAt = Date.now());
  return html("div", { id, class: "list", onkeydown: moveFocus, onpointermove: use }, links);
}

/** Return the items in their last order while the pointer or the focus is on their list, so that no link moves away. */
export function inStableOrder(id, items, keyOf) {
  const list = byId(id);
  const isUnderPointer =
    matchMedia("(hover: hover)").matches && list?.matches(":hover") && Date.now() < usedAt + HOLD_MS;
  const places = local.get(`${id} order`);
  if (places && (isUnderPointer || list?.querySelector(":focus-visible"))) {
    const placeOf = (item) => places.get(keyOf(item)) ?? places.size;
    return [...items].sort((one, other) => placeOf(one) - placeOf(other));
  }
  local.set(`${id} order`, new Map(items.map((item, place) => [keyOf(item), place])));
  return items;
}

function moveFocus(event, list) {
  if (!(event.key in MOVES)) return;
  event.preventDefault();
  const links = [...list.querySelectorAll("a")];
  const place = links.indexOf(document.activeElement) + MOVES[event.key];
  links[Math.max(0, Math.min(place, links.length - 1))]?.focus();
}

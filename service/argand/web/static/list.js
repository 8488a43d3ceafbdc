// A list of links that holds still while someone aims at it, and is one stop for the Tab key.

import { show } from "./dom.js";

const HOLD_MS = 60_000; // so that a pointer that is left there hides nothing for long
const MOVES = { ArrowDown: 1, ArrowUp: -1, End: Infinity, Home: -Infinity };

/** Gives a function that shows rows. A row is known by its address. Another `topic` is another list. */
export function steadyList(list) {
  let shown = new Map();
  let shownTopic;
  let usedAt = 0;
  for (const event of ["pointerover", "pointermove", "focusin"]) {
    list.addEventListener(event, () => (usedAt = Date.now()));
  }
  list.addEventListener("keydown", (event) => moveFocus(list, event));

  return (rows, topic = "") => {
    const isHeld = isAimedAt(list) && topic === shownTopic && Date.now() < usedAt + HOLD_MS;
    const fresh = new Map(rows.map((row) => [addressOf(row), row]));
    shown = isHeld ? inOldOrder(shown, fresh) : fresh;
    shownTopic = topic;
    // A row whose words wrap anew would move those below it.
    const heights = isHeld ? linksOf(list).map((link) => `${link.getBoundingClientRect().height}px`) : [];
    list.style.gridTemplateRows = heights.join(" ");
    showKeepingFocus(list, shown);
  };
}

const linksOf = (list) => [...list.querySelectorAll("a")];
const addressOf = (link) => link.getAttribute("href");

function isAimedAt(list) {
  const isUnderPointer = matchMedia("(hover: hover)").matches && list.matches(":hover");
  return isUnderPointer || list.querySelector(":focus-visible") !== null;
}

/** No row leaves. New ones go at the end, fewer of them as the list outgrows the fresh one. */
function inOldOrder(shown, fresh) {
  const room = 2 * fresh.size - shown.size;
  return new Map([...shown, ...[...fresh].filter(([address], place) => shown.has(address) || place < room)]);
}

function showKeepingFocus(list, rows) {
  const focused = list.contains(document.activeElement) ? addressOf(document.activeElement) : null;
  const tabStop = rows.has(focused) ? focused : rows.keys().next().value;
  for (const [address, row] of rows) row.tabIndex = address === tabStop ? 0 : -1;
  const copies = [...rows.values()].map((row) => row.cloneNode(true)); // `show` takes them apart
  show(list, copies);
  if (focused === null || addressOf(document.activeElement) === focused) return;
  if (rows.has(focused)) list.querySelector("[tabindex='0']").focus({ preventScroll: true });
  else document.activeElement.blur();
}

function moveFocus(list, event) {
  if (!(event.key in MOVES)) return;
  event.preventDefault();
  const links = linksOf(list);
  const place = links.indexOf(document.activeElement) + MOVES[event.key];
  links[Math.max(0, Math.min(place, links.length - 1))]?.focus();
}

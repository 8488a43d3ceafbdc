// A list of links that holds still while someone aims at it, and is one stop for the Tab key.

import { show } from "./dom.js";

const HOLD_MS = 60_000; // so that a pointer that is left there hides nothing for long
const MOVES = { ArrowDown: 1, ArrowUp: -1, End: Infinity, Home: -Infinity };

/** Gives a function that shows rows. A row is known by its address. Another `topic` is another list. */
export function steadyList(list) {
  let [shown, shownTopic, usedAt] = [new Map(), undefined, 0];
  const links = () => [...list.querySelectorAll("a")];
  for (const event of ["pointerover", "pointermove", "focusin"]) list.addEventListener(event, () => (usedAt = Date.now()));
  list.addEventListener("keydown", (event) => {
    if (!(event.key in MOVES)) return;
    event.preventDefault();
    const all = links();
    all[Math.max(0, Math.min(all.indexOf(document.activeElement) + MOVES[event.key], all.length - 1))]?.focus();
  });

  return (rows, topic = "") => {
    const focused = list.contains(document.activeElement) && document.activeElement.getAttribute("href");
    const isAimedAt = (matchMedia("(hover: hover)").matches && list.matches(":hover")) || list.querySelector(":focus-visible");
    const isHeld = isAimedAt && topic === shownTopic && Date.now() < usedAt + HOLD_MS;
    const fresh = new Map(rows.map((row) => [row.getAttribute("href"), row]));
    const added = [...fresh].filter(([address], place) => shown.has(address) || place < 2 * fresh.size - shown.size);
    [shown, shownTopic] = [isHeld ? new Map([...shown, ...added]) : fresh, topic];
    // A row whose words wrap anew would move those below it.
    list.style.gridTemplateRows = isHeld ? links().map((link) => `${link.getBoundingClientRect().height}px`).join(" ") : "";
    const stop = shown.has(focused) ? focused : shown.keys().next().value;
    for (const [address, row] of shown) row.tabIndex = address === stop ? 0 : -1;
    show(list, [...shown.values()].map((row) => row.cloneNode(true)));
    if (focused && document.activeElement.getAttribute("href") !== focused) {
      if (stop === focused) links().find((link) => link.tabIndex === 0).focus({ preventScroll: true });
      else document.activeElement.blur();
    }
  };
}

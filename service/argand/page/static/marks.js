// These are the small pictures that the views share. A cluster has a shape too, so colour is never the only clue.

import { html, svg } from "./dom.js";
import { shortened } from "./format.js";

const COLOURS = 8;
const SHAPES = [
  "M-1 0A1 1 0 1 0 1 0A1 1 0 1 0-1 0",
  "M-.88-.88H.88V.88H-.88Z",
  "M0-1.15L1.15 .9H-1.15Z",
  "M0-1.2L1.2 0L0 1.2L-1.2 0Z",
];

export const colourOf = (cluster) => (cluster === null ? "none" : `c${cluster % COLOURS}`);
/** Return the CSS classes of a cluster's colour. Every other round of the colours is pale. */
export const inkOf = (cluster) => `${colourOf(cluster)}${Math.floor(cluster / COLOURS) % 2 ? " pale" : ""}`;
// The shapes shift on each round of the colours, so that 32 ids pass before a colour and a shape come together again.
export const shapeOf = (cluster) => SHAPES[((cluster ?? 0) + Math.floor((cluster ?? 0) / COLOURS)) % SHAPES.length];

export const mark = (cluster) =>
  svg(
    "svg",
    { class: `mark ${inkOf(cluster)}`, viewBox: "-1.2 -1.2 2.4 2.4", "aria-hidden": true },
    svg("path", { d: shapeOf(cluster) }),
  );

/** Return a bar for a novelty from 0 to 2, with a tick at the alarm level. */
export const gauge = (novelty, isAlarm) =>
  svg(
    "svg",
    { class: `gauge${isAlarm ? " alarm" : ""}`, viewBox: "0 0 64 10", "aria-hidden": true },
    svg("rect", { class: "track", y: 2.5, width: 64, height: 5, rx: 2.5 }),
    svg("rect", { class: "fill", y: 2.5, width: 32 * Math.max(0, Math.min(novelty ?? 0, 2)), height: 5, rx: 2.5 }),
    svg("rect", { class: "level", x: 31.5, width: 1, height: 10 }),
  );

/** Return an element for text from the data, such as a key. It wraps, since a cut could fall where two names differ. */
export function label(text, tag = "span") {
  const parts = shortened(text).split(/(?<=[_./])/);
  const breakable = parts.flatMap((part) => [part, html("wbr")]);
  return html(tag, { class: "name", title: text }, breakable);
}

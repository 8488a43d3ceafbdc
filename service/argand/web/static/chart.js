// One series against what was expected, over time. Without times, it is over the machine's readings.

import { numberTicks, timeTicks } from "./axes.js";
import { html, svg } from "./dom.js";
import { count, time } from "./format.js";
import { empty, label } from "./marks.js";

const [WIDTH, HEIGHT] = [400, 124];
const [TOP, FLOOR] = [6, HEIGHT - 20]; // of the part that is drawn in
const LETTER_WIDTH = 6.2;
const TICK_SPACING = 80;
const MOST_LEVELS = 5; // any fewer, and rounding could leave one, which gives no scale

export const sensorTitle = ({ sensor, is_rate }) => (is_rate ? `The rate of ${sensor}` : sensor);

/** Each of the `points` is a place, a value and the expected value. The `span` is shaded. */
export function chart(title, points, { isTimed, span, dashed = "expected" }) {
  const numbers = points.flatMap(([, ...both]) => both).filter((value) => value !== null);
  if (!numbers.length) return html("figure", {}, label(title, "figcaption"), empty("No values yet."));

  const first = points[0][0];
  const last = Math.max(points.at(-1)[0], span?.[1] ?? -Infinity);
  const [low, high] = padded(Math.min(...numbers), Math.max(...numbers));
  const levels = numberTicks(low, high, MOST_LEVELS);
  const left = 8 + LETTER_WIDTH * Math.max(3, ...levels.map(([, text]) => text.length));
  const x = (place) => left + ((WIDTH - left - 4) * (Math.max(place, first) - first)) / (last - first || 1);
  const y = (value) => TOP + ((FLOOR - TOP) * (high - value)) / (high - low);

  const range = isTimed ? `${time(first)} to ${time(last)}` : `readings ${count(first)} to ${count(last)}`;
  const drawing = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}, ${range}` },
    span && shade(...span.map(x)),
    levels.map(([value, text]) => level(text, left, y(value))),
    placeAxis(first, last, isTimed, x, WIDTH, FLOOR),
    svg("path", { class: "expected", d: line(points, 2, x, y) }),
    svg("path", { class: "value", d: line(points, 1, x, y) }),
  );
  const caption = html("figcaption", {}, label(title, "b"), html("small", {}, ` ${range} · dashed: ${dashed}`));
  return html("figure", {}, caption, drawing);
}

export function placeAxis(first, last, isTimed, x, width, y) {
  const end = Math.max(last, first + 1);
  const most = Math.floor(width / TICK_SPACING);
  const ticks = isTimed ? timeTicks(first, end, most) : numberTicks(first, end, most, 1);
  return ticks.map(([place, text]) => {
    const half = (LETTER_WIDTH * text.length) / 2;
    const words = svg("text", { x: Math.max(half, Math.min(x(place), width - half)), y: y + 15 }, text);
    return svg("g", { class: "tick" }, svg("path", { d: `M${x(place)} ${y}v4` }), words);
  });
}

const shade = (from, to) => svg("rect", { class: "span", x: from, width: Math.max(to - from, 2), height: FLOOR });

function level(text, left, y) {
  const words = svg("text", { x: left - 5, y: y + 3.5 }, text);
  return svg("g", { class: "level" }, svg("path", { d: `M${left} ${y}H${WIDTH}` }), words);
}

/** It breaks where a value is missing. The `h0` makes a point that stands alone show as a dot. */
function line(points, column, x, y) {
  const steps = points.map((point, n) => {
    if (point[column] === null) return "";
    const isJoined = n > 0 && points[n - 1][column] !== null;
    return `${isJoined ? "L" : "M"}${x(point[0]).toFixed(1)} ${y(point[column]).toFixed(1)}h0`;
  });
  return steps.join("");
}

function padded(low, high) {
  const pad = 0.08 * (high - low) || 0.05 * Math.abs(high) || 1;
  return [low - pad, high + pad];
}

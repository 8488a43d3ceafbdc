// One series against what was expected, over time. Without times, it is over the machine's readings.

import { numberTicks, timeTicks } from "./axes.js";
import { html, svg } from "./dom.js";
import { count, time } from "./format.js";
import { empty, label } from "./marks.js";

const [WIDTH, HEIGHT, TOP, BOTTOM, LETTER] = [400, 124, 6, 20, 6.2];

export const sensorTitle = ({ sensor, is_rate }) => (is_rate ? `The rate of ${sensor}` : sensor);

/** Each of the `points` is a place, a value and the expected value. The `span` is shaded. */
export function chart(title, points, { isTimed, span, dashed = "expected" }) {
  const numbers = points.flatMap(([, ...both]) => both).filter((value) => value !== null);
  if (!numbers.length) return html("figure", {}, label(title, "figcaption"), empty("No values yet."));
  const [first, last] = [points[0][0], Math.max(points.at(-1)[0], span?.[1] ?? -Infinity)];
  const [low, high] = padded(Math.min(...numbers), Math.max(...numbers));
  const levels = numberTicks(low, high, 4);
  const left = 8 + LETTER * Math.max(3, ...levels.map(([, text]) => text.length));
  const x = (place) => left + ((WIDTH - left - 4) * (place - first)) / (last - first || 1);
  const y = (value) => TOP + ((HEIGHT - TOP - BOTTOM) * (high - value)) / (high - low);
  const line = (column) =>
    points.map((point, n) => (point[column] === null ? "" : `${points[n - 1]?.[column] == null ? "M" : "L"}${x(point[0]).toFixed(1)} ${y(point[column]).toFixed(1)}h0`)).join("");
  const range = isTimed ? `${time(first)} to ${time(last)}` : `readings ${count(first)} to ${count(last)}`;
  const [start, end] = (span ?? []).map((place) => x(Math.max(place, first)));
  return html(
    "figure",
    {},
    html("figcaption", {}, label(title, "b"), html("small", {}, ` ${range} · dashed: ${dashed}`)),
    svg(
      "svg",
      { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}, ${range}` },
      span && svg("rect", { class: "span", x: start, width: Math.max(end - start, 2), height: HEIGHT - BOTTOM }),
      levels.map(([value, text]) =>
        svg("g", { class: "level" }, svg("path", { d: `M${left} ${y(value)}H${WIDTH}` }), svg("text", { x: left - 5, y: y(value) + 3.5 }, text)),
      ),
      placeAxis(first, last, isTimed, x, WIDTH, HEIGHT - BOTTOM),
      svg("path", { class: "expected", d: line(2) }),
      svg("path", { class: "value", d: line(1) }),
    ),
  );
}

export function placeAxis(first, last, isTimed, x, width, y) {
  const [end, most] = [Math.max(last, first + 1), Math.floor(width / 80)];
  return (isTimed ? timeTicks(first, end, most) : numberTicks(first, end, most, 1)).map(([place, text]) => {
    const half = (LETTER * text.length) / 2;
    const centre = Math.max(half, Math.min(x(place), width - half));
    return svg("g", { class: "tick" }, svg("path", { d: `M${x(place)} ${y}v4` }), svg("text", { x: centre, y: y + 15 }, text));
  });
}

function padded(low, high) {
  const pad = 0.08 * (high - low) || 0.05 * Math.abs(high) || 1;
  return [low - pad, high + pad];
}

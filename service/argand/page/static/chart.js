// A chart shows each point's whole range of values as a band, so that no peak is hidden. It never bridges a gap.

import { numberTicks, timeTicks } from "./axes.js";
import { chooseRange } from "./choice.js";
import { html, svg } from "./dom.js";
import { measure, plural, time } from "./format.js";
import { label } from "./marks.js";
import { local, note, set } from "./parts.js";

const [HEIGHT, TOP, BOTTOM, LEFT, RIGHT] = [150, 8, 20, 58, 10]; // These are in pixels.
const LONGEST_GAP = 5; // Points are joined across at most this many times the median gap.
const SHORTEST_DRAG_PX = 6;

/** Return the width of the charts in pixels, which is the width that their card had when it was last shown. */
export const chartWidth = () => Math.max(document.querySelector(".charts")?.clientWidth ?? 0, 280);

/** Return the scale of a time axis: `x` turns a time into a pixel, and `at` turns a pixel into a time. */
export function timeScale({ from, to }, left = LEFT, right = RIGHT) {
  const [width, length] = [chartWidth(), Math.max(to - from, 1)];
  const x = (ms) => left + ((Math.max(from, Math.min(ms, to)) - from) / length) * (width - left - right);
  const at = (pixel) => Math.round(from + Math.max(0, Math.min((pixel - left) / (width - left - right), 1)) * length);
  return { from, to: from + length, width, left, right: width - right, x, at };
}

export function timeAxis(scale, y) {
  const ticks = timeTicks(scale.from, scale.to, (scale.right - scale.left) / 85);
  const isInside = ([ms]) => scale.x(ms) > 24 && scale.x(ms) < scale.width - 24;
  return ticks.filter(isInside).map(([ms, text]) => svg("text", { x: scale.x(ms), y }, text));
}

/** Return a chart of each sensor in a history. Each of the `spans` is shaded, and has a start, an end and a kind. */
export function charts(history, range, spans = []) {
  if (!history.first_ms.length) return note("There are no readings in this range.");
  const [scale, runs] = [timeScale(range), runsOf(history)];
  return history.charts.map((own) => chart(history, own, runs, scale, spans));
}

function chart(history, own, runs, scale, spans) {
  const known = [...own.low, ...own.high].filter((value) => value !== null);
  const title = own.is_rate ? `${own.sensor}, as a rate` : own.sensor;
  if (!known.length)
    return html("figure", {}, html("figcaption", {}, label(title, "b")), note("It has no values in this range."));
  const [lowest, highest] = extent(known);
  const [bottom, top] = padded(...extent([lowest, highest, ...own.expected.filter((value) => value !== null)]));
  const y = (value) => TOP + ((top - value) / (top - bottom)) * (HEIGHT - TOP - BOTTOM);
  const path = (name, trace) =>
    svg("path", {
      class: name,
      d: pieces(runs, own[name === "expected" ? name : "low"])
        .map(trace)
        .join(""),
    });
  const edge = (table, places) =>
    places.flatMap((at) => [history.first_ms[at], history.last_ms[at]].map((ms) => spot(scale.x(ms), y(table[at]))));
  const line = (table) => (places) =>
    `M${places.map((at) => spot(scale.x((history.first_ms[at] + history.last_ms[at]) / 2), y(table[at]))).join("L")}h0`;
  const band = (places) => `M${[...edge(own.high, places), ...edge(own.low, places).reverse()].join("L")}Z`;
  const extremes = `from ${measure(lowest, highest - lowest)} to ${measure(highest, highest - lowest)}`;
  const pointed = nearest(history, local.get("pointed"));
  const picture = svg(
    "svg",
    {
      class: "chart",
      height: HEIGHT,
      role: "img",
      "aria-label": `${title}, ${extremes}`,
      tabindex: 0,
      ...gestures(scale, history),
    },
    [...spans, dragged()].filter(Boolean).map((span) => shade(span, scale, TOP, HEIGHT - TOP - BOTTOM)),
    numberTicks(bottom, top, 5).map(([value, text]) =>
      svg(
        "g",
        { class: "level" },
        svg("path", { d: `M${LEFT} ${y(value)}H${scale.right}` }),
        svg("text", { x: LEFT - 6, y: y(value) + 3 }, text),
      ),
    ),
    timeAxis(scale, HEIGHT - 5),
    path("band", band),
    path("expected", line(own.expected)),
    path("mean", line(own.mean)),
    pointed >= 0 &&
      svg("path", { class: "cursor", d: `M${scale.x(history.last_ms[pointed])} ${TOP}V${HEIGHT - BOTTOM}` }),
  );
  const caption = html("small", {}, pointed < 0 ? extremes : reading(history, own, pointed));
  return html("figure", { "data-sensor": own.sensor }, html("figcaption", {}, label(title, "b"), caption), picture);
}

/** Return a rectangle over a span of time, or false if that lies outside the scale. An open span has no end. */
export function shade({ start, end, kind }, scale, y, height) {
  if (start > scale.to || (end ?? Infinity) < scale.from) return false;
  const x = scale.x(start);
  return svg("rect", { class: `span ${kind}`, x, y, width: Math.max(scale.x(end ?? scale.to) - x, 1.5), height });
}

const spot = (x, y) => `${x.toFixed(1)} ${y.toFixed(1)}`;
const extent = (values) =>
  values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

function padded(low, high) {
  const pad = (high - low) * 0.06 || Math.abs(high) * 0.01 || 1;
  return [low - pad, high + pad];
}

/**
 * Return the indices of the points, in runs that no gap interrupts. A gap is a break if it is unusually long, or if it
 * exceeds the next point's `active_ms`, which leaves out outages.
 */
function runsOf({ first_ms, last_ms, active_ms }) {
  const gaps = first_ms.map((first, at) => first - last_ms[at - 1]);
  const usual = gaps.filter((gap) => gap > 0).sort((one, other) => one - other);
  const longest = LONGEST_GAP * usual[Math.floor(usual.length / 2)];
  const runs = [];
  gaps.forEach((gap, at) =>
    at && !(gap > Math.min(longest, active_ms[at] + 1)) ? runs.at(-1).push(at) : runs.push([at]),
  );
  return runs;
}

/** Cut the runs wherever a table has no value. */
function pieces(runs, table) {
  const found = [];
  for (const run of runs) {
    for (const at of run.filter((place) => table[place] !== null)) {
      if (at === run[0] || table[at - 1] === null) found.push([]);
      found.at(-1).push(at);
    }
  }
  return found;
}

/** Return the index of the point that is nearest to a time, or -1 if there is no time. */
function nearest({ first_ms, last_ms }, ms) {
  if (ms === undefined) return -1;
  const distance = (at) => Math.max(first_ms[at] - ms, ms - last_ms[at]);
  return first_ms.reduce((best, _, at) => (distance(at) < distance(best) ? at : best), 0);
}

/** Return the caption for the point under the cursor. */
function reading({ first_ms, readings }, { low, high, mean, expected }, at) {
  const spread = high[at] - low[at] || Math.abs(mean[at] - expected[at]);
  const range = `${measure(low[at], spread)} to ${measure(high[at], spread)} in ${plural(readings[at], "reading")}`;
  const usual = expected[at] === null ? "" : `, expected ${measure(expected[at], spread)}`;
  return `${time(first_ms[at])}: ${readings[at] > 1 ? range : measure(mean[at], spread)}${usual}`;
}

function dragged() {
  const ends = [local.get("drag"), local.get("pointed")];
  return !ends.includes(undefined) && { start: Math.min(...ends), end: Math.max(...ends), kind: "dragged" };
}

/** Return a chart's event handlers. Pointing or the arrow keys move the cursor, and dragging zooms in. */
function gestures(scale, history) {
  const timeOf = (event, picture) => scale.at(event.clientX - picture.getBoundingClientRect().left);
  return {
    onpointermove: (event, picture) => set("pointed", timeOf(event, picture)),
    onpointerout: (event, picture) => {
      if (picture.contains(event.relatedTarget)) return;
      local.delete("drag");
      set("pointed", undefined);
    },
    onpointerdown: (event, picture) => {
      picture.setPointerCapture(event.pointerId);
      local.set("drag", timeOf(event, picture));
    },
    onpointerup: (event, picture) => {
      const ends = [local.get("drag"), timeOf(event, picture)];
      set("drag", undefined);
      const [from, to] = [Math.min(...ends), Math.max(...ends)];
      if (scale.x(to) - scale.x(from) >= SHORTEST_DRAG_PX) (local.get("zoom") ?? chooseRange)({ from, to });
    },
    onkeydown: ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (step)
        set("pointed", history.last_ms.at((nearest(history, local.get("pointed")) + step) % history.last_ms.length));
    },
  };
}

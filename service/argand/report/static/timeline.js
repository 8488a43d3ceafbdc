// A lane for each machine: the share of each mode in each bin of time, over its incidents and known failures.

import { placeAxis } from "./chart.js";
import { html, svg } from "./dom.js";
import { clusterName, machineName, time } from "./format.js";
import { colourOf, label, mark } from "./marks.js";

const [WIDTH, MODES_HEIGHT, MARK_HEIGHT] = [1000, 26, 7];

export const placeText = (place, isTimed) => (isTimed ? time(place) : `line ${place.toLocaleString("en")}`);

export function timeline({ machines, spans, failures, maps, first, last, bin, is_timed }, charted) {
  const x = (place) => Math.max(0, Math.min((WIDTH * (place - first)) / (last + 1 - first), WIDTH));
  const bar = (kind, row, { start, end }, words) =>
    svg(
      "rect",
      { class: kind, x: Math.min(x(start), WIDTH - 3), y: 4 + MODES_HEIGHT + row * (MARK_HEIGHT + 1), width: Math.max(x(end ?? last) - x(start), 3), height: MARK_HEIGHT },
      svg("title", {}, `${words}, from ${placeText(start, is_timed)}`),
    );
  const incidentBar = (span) => {
    const drawn = bar("open", 0, span, charted.get(span.incident)?.summary ?? "An incident");
    return charted.has(span.incident) ? svg("a", { href: `#${span.incident}`, tabindex: -1 }, drawn) : drawn;
  };
  const [spansOf, failuresOf] = [spans, failures].map((all) => groups(all, ({ key }) => key));
  const lane = ({ key, cells }) =>
    html(
      "div",
      { class: "lane" },
      label(machineName(key)),
      svg(
        "svg",
        { viewBox: `0 0 ${WIDTH} ${MODES_HEIGHT + 2 * MARK_HEIGHT + 8}`, role: "img", "aria-label": `The modes and incidents of ${machineName(key)}` },
        shares(cells, (number) => x(number * bin)),
        (spansOf.get(key) ?? []).map(incidentBar),
        (failuresOf.get(key) ?? []).map((failure) => bar("known", 1, failure, `Known failure: ${failure.label}`)),
      ),
    );
  const axis = svg("svg", { viewBox: `0 0 ${WIDTH} 20` }, placeAxis(first, last, is_timed, x, WIDTH, 0));
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  return [
    ...machines.toSorted((a, b) => byName(a.key ?? "", b.key ?? "")).map(lane),
    html("div", { class: "lane" }, html("span"), axis),
    html(
      "ul",
      { class: "legend" },
      maps.length === 1 && maps[0].clusters.map((cluster) => html("li", {}, mark(cluster.id), label(clusterName(cluster)))),
      html("li", {}, mark(null), "No mode"),
      html("li", {}, html("b", { class: "alarm" }, "▬"), "Incident"),
      failures.length > 0 && html("li", {}, "▬ Known failure"),
    ),
  ];
}

/** One path for each mode. A bin reaches to the next one, unless that is much further off than usual. */
function shares(cells, x) {
  const bins = [...groups(cells, ([number]) => number)].sort(([a], [b]) => a - b);
  const steps = bins.slice(1).map(([number], n) => number - bins[n][0]);
  const usual = steps.toSorted((a, b) => a - b)[steps.length >> 1] ?? 1;
  const paths = new Map();
  bins.forEach(([number, parts], n) => {
    const [left, right] = [x(number), x(number + (steps[n] <= 2 * usual ? steps[n] : usual))];
    const total = parts.reduce((sum, [, , count]) => sum + count, 0);
    let top = 2;
    for (const [, mode, count] of parts.sort(([, a], [, b]) => a - b)) {
      const bottom = top + (MODES_HEIGHT * count) / total;
      paths.set(mode, `${paths.get(mode) ?? ""}M${left.toFixed(1)} ${top.toFixed(1)}H${right.toFixed(1)}V${bottom.toFixed(1)}H${left.toFixed(1)}Z`);
      top = bottom;
    }
  });
  return [...paths].map(([mode, d]) => svg("path", { class: colourOf(mode), d }));
}

function groups(items, keyOf) {
  const found = new Map();
  for (const item of items) (found.get(keyOf(item)) ?? found.set(keyOf(item), []).get(keyOf(item))).push(item);
  return found;
}

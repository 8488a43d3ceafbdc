// A lane for each machine: the share of each mode in each bin of time, over its incidents and known failures.

import { placeAxis } from "./chart.js";
import { html, svg } from "./dom.js";
import { clusterName, machineName, time } from "./format.js";
import { colourOf, label, mark } from "./marks.js";

const WIDTH = matchMedia("(max-width: 680px)").matches ? 340 : 1000; // so that the axis stays legible
const [MODES_TOP, MODES_HEIGHT, LANE_HEIGHT] = [2, 26, 48];
const BAR_TOPS = { open: 30, known: 38 };
const [BAR_HEIGHT, LEAST_BAR_WIDTH] = [7, 3];

export const placeText = (place, isTimed) => (isTimed ? time(place) : `line ${place.toLocaleString("en")}`);

export function timeline(report, charted) {
  const { first, last, bin, is_timed } = report;
  const x = (place) => Math.max(0, Math.min((WIDTH * (place - first)) / (last + 1 - first), WIDTH));
  const bar = (kind, { start, end }, words) =>
    barAt(kind, x(start), x(end ?? last), `${words}, from ${placeText(start, is_timed)}`);
  const failureBar = (failure) => bar("known", failure, `Known failure: ${failure.label}`);
  const incidentBar = (span) => {
    const incident = charted.get(span.incident);
    if (!incident) return bar("open", span, "An incident");
    return svg("a", { href: `#${span.incident}`, tabindex: -1 }, bar("open", span, incident.summary));
  };

  const spans = groups(report.spans, ({ key }) => key);
  const failures = groups(report.failures, ({ key }) => key);
  const byName = new Intl.Collator("en", { numeric: true }).compare;
  const machines = report.machines.toSorted((a, b) => byName(a.key ?? "", b.key ?? ""));
  const lanes = machines.map(({ key, cells }) => {
    const modes = shares(cells, (number) => x(number * bin));
    return lane(key, modes, spans.get(key)?.map(incidentBar), failures.get(key)?.map(failureBar));
  });
  const ticks = svg("svg", { viewBox: `0 0 ${WIDTH} 20` }, placeAxis(first, last, is_timed, x, WIDTH, 0));
  const axis = html("div", { class: "lane axis" }, html("span"), ticks);
  return [html("div", { class: "lanes scroll" }, lanes, axis), legend(report)];
}

function lane(key, ...layers) {
  const attributes = {
    viewBox: `0 0 ${WIDTH} ${LANE_HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `The modes and incidents of ${machineName(key)}`,
  };
  return html("div", { class: "lane" }, label(machineName(key)), svg("svg", attributes, ...layers));
}

function barAt(kind, left, right, words) {
  const x = Math.min(left, WIDTH - LEAST_BAR_WIDTH);
  const width = Math.max(right - left, LEAST_BAR_WIDTH);
  return svg("rect", { class: kind, x, y: BAR_TOPS[kind], width, height: BAR_HEIGHT }, svg("title", {}, words));
}

function legend({ maps, map_count, failures }) {
  const entry = (...parts) => html("li", {}, ...parts);
  const modes =
    map_count === 1
      ? maps[0].clusters.map((cluster) => entry(mark(cluster.id), label(clusterName(cluster))))
      : entry("Each map has its own modes, so one colour can stand for several.");
  return html(
    "ul",
    { class: "legend" },
    modes,
    entry(mark(null), "No mode"),
    entry(html("b", { class: "alarm" }, "▬"), "Incident"),
    failures.length > 0 && entry(html("b", { class: "known" }, "▬"), "Known failure"),
  );
}

/** One path for each mode. A bin reaches to the next one, unless that is much further off than usual. */
function shares(cells, x) {
  const bins = [...groups(cells, ([number]) => number)].sort(([a], [b]) => a - b);
  const steps = bins.slice(1).map(([number], n) => number - bins[n][0]);
  const usual = steps.toSorted((a, b) => a - b)[Math.floor(steps.length / 2)] ?? 1;
  const paths = new Map();
  bins.forEach(([number, parts], n) => {
    const reach = steps[n] <= 2 * usual ? steps[n] : usual;
    const total = parts.reduce((sum, [, , count]) => sum + count, 0);
    let top = MODES_TOP;
    for (const [, mode, count] of parts.sort(([, a], [, b]) => a - b)) {
      const bottom = top + (MODES_HEIGHT * count) / total;
      paths.set(mode, (paths.get(mode) ?? "") + rectangle(x(number), top, x(number + reach), bottom));
      top = bottom;
    }
  });
  return [...paths].map(([mode, d]) => svg("path", { class: colourOf(mode), d }));
}

function rectangle(...edges) {
  const [left, top, right, bottom] = edges.map((edge) => edge.toFixed(1));
  return `M${left} ${top}H${right}V${bottom}H${left}Z`;
}

function groups(items, keyOf) {
  const found = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!found.has(key)) found.set(key, []);
    found.get(key).push(item);
  }
  return found;
}

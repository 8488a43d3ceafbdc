// One machine: its sensors against what is usual, a chart of one, its novelty and its modes.

import { chart, sensorTitle } from "./chart.js";
import { choice, linkTo } from "./choice.js";
import { html } from "./dom.js";
import { clusterName, count, duration, measure, novelty, plural, shortened, time } from "./format.js";
import { empty, gauge, label, mark, table } from "./marks.js";

const MODES_LISTED = 6;
const OLD_MS = 5000;

export function machineDetail(machine) {
  const { sensors, sensor_count, sensor_names, last_ts, mode, trail } = machine;
  const [isTimed, charted] = [last_ts !== null, machine.chart.sensor];
  const age = isTimed && Date.now() - last_ts > OLD_MS ? `, ${duration(Date.now() - last_ts)} ago` : "";
  const option = (name) => html("option", { value: name, ...(name === charted ? { selected: "" } : {}) }, shortened(name, 60));
  const novelties = trail.map((point, n) => [isTimed ? (point.ts ?? last_ts) : machine.seen - trail.length + n + 1, point.novelty, 1]);
  return [
    html("p", { id: "mode", class: "row" }, modeLink(mode, machine.map), html("small", { class: "end" }, plural(machine.seen, "reading"))),
    html("p", { id: "last-reading", class: "muted" }, isTimed ? `Last reading at ${time(last_ts)}${age}` : "Its readings have no times."),
    table(["Sensor", "Last", "Usually", "Oddness"], sensors.map(sensorRow)),
    sensor_count > sensors.length && empty(`These are the oddest of ${plural(sensor_count, "sensor")}.`),
    html("select", { id: "sensor", "aria-label": "The sensor to chart" }, sensor_names.map(option)),
    chart(sensorTitle(machine.chart), machine.chart.points, { isTimed }),
    chart(`Novelty ${novelty(machine.novelty)}`, novelties.toSorted(([a], [b]) => a - b), { isTimed, dashed: "alarm" }),
    machine.modes.length > 0 && html("div", { id: "modes" }, table(["Recent modes", "From", "For"], modeRows(machine, isTimed))),
  ];
}

const modeLink = (mode, map) =>
  mode ? html("a", { class: "row", href: linkTo({ map, cluster: mode.id }) }, mark(mode.id), label(clusterName(mode))) : clusterName(mode);

function modeRows({ modes, map, last_ts, seen }, isTimed) {
  const rows = modes.map(({ mode, since }, n) => {
    const length = (modes[n + 1]?.since ?? last_ts ?? seen) - since;
    const cells = isTimed ? [time(since), duration(length)] : [count(since), plural(length, "reading")];
    return html("tr", {}, [modeLink(mode, map), ...cells].map((cell) => html("td", {}, cell)));
  });
  return rows.reverse().slice(0, MODES_LISTED);
}

function sensorRow({ sensor, value, usual, strangeness }) {
  const isOdd = strangeness >= 1;
  const step = value === null || usual === null ? 0 : Math.max(Math.abs(value - usual), isOdd ? 0 : 1e-6 * Math.abs(usual));
  return html(
    "tr",
    isOdd ? { class: "alarm" } : {},
    html("td", {}, html("a", { href: linkTo({ ...choice(), sensor }), tabindex: -1 }, label(sensor))),
    html("td", {}, isOdd && step > 0 && (value > usual ? "▲ " : "▼ "), measure(value, step)),
    html("td", {}, measure(usual, step)),
    html("td", { title: novelty(strangeness) }, gauge(strangeness, isOdd)),
  );
}

// One machine: its sensors against what is usual, a chart of one, its novelty and its modes.

import { chart, sensorTitle } from "./chart.js";
import { choice, linkTo } from "./choice.js";
import { html } from "./dom.js";
import { clusterName, count, duration, measure, novelty, plural, shortened, time } from "./format.js";
import { empty, gauge, label, mark, table, tableRow } from "./marks.js";

const MODES_LISTED = 6;
const OLD_MS = 5000;
const ALARM_LEVEL = 1;

export function machineDetail(machine) {
  const { sensors, sensor_count, last_ts } = machine;
  const isTimed = last_ts !== null;
  const seen = html("small", { class: "end" }, plural(machine.seen, "reading"));
  return [
    html("p", { id: "mode", class: "row" }, modeLink(machine.mode, machine.map), seen),
    html("p", { id: "last-reading", class: "muted" }, isTimed ? lastReading(last_ts) : "Its readings have no times."),
    table(["Sensor", "Last", "Usually", "Oddness"], sensors.map(sensorRow)),
    sensor_count > sensors.length && empty(`These are the oddest of ${plural(sensor_count, "sensor")}.`),
    sensorMenu(machine.sensor_names, machine.chart.sensor),
    chart(sensorTitle(machine.chart), machine.chart.points, { isTimed }),
    noveltyChart(machine, isTimed),
    machine.modes.length > 0 && modeTable(machine, isTimed),
  ];
}

function lastReading(ts) {
  const age = Date.now() - ts;
  return `Last reading at ${time(ts)}${age > OLD_MS ? `, ${duration(age)} ago` : ""}`;
}

function sensorRow({ sensor, value, usual, strangeness }) {
  const isOdd = strangeness >= ALARM_LEVEL;
  const gap = value === null || usual === null ? 0 : Math.abs(value - usual);
  const step = isOdd || !gap ? gap : Math.max(gap, 1e-6 * Math.abs(usual)); // noise earns no long row of digits
  const arrow = isOdd && gap > 0 && (value > usual ? "▲ " : "▼ ");
  return html(
    "tr",
    { class: isOdd && "alarm" },
    html("td", {}, html("a", { href: linkTo({ ...choice(), sensor }), tabindex: -1 }, label(sensor))),
    html("td", {}, arrow, measure(value, step)),
    html("td", {}, measure(usual, step)),
    html("td", { title: novelty(strangeness) }, gauge(strangeness, isOdd)),
  );
}

function sensorMenu(names, charted) {
  const option = (name) => html("option", { value: name, selected: name === charted }, shortened(name, 60));
  return html("select", { id: "sensor", "aria-label": "The sensor to chart" }, names.map(option));
}

function noveltyChart(machine, isTimed) {
  const { trail, last_ts, seen } = machine;
  const placeOf = (point, n) => (isTimed ? (point.ts ?? last_ts) : seen - trail.length + n + 1);
  const points = trail.map((point, n) => [placeOf(point, n), point.novelty, ALARM_LEVEL]).sort(([a], [b]) => a - b);
  return chart(`Novelty ${novelty(machine.novelty)}`, points, { isTimed, dashed: "alarm" });
}

function modeTable({ modes, map, last_ts, seen }, isTimed) {
  const rows = modes.map(({ mode, since }, n) => {
    const until = modes[n + 1]?.since ?? last_ts ?? seen;
    const link = modeLink(mode, map);
    if (isTimed) return tableRow(link, time(since), duration(until - since));
    return tableRow(link, count(since), plural(until - since, "reading"));
  });
  return html("div", { id: "modes" }, table(["Recent modes", "From", "For"], rows.reverse().slice(0, MODES_LISTED)));
}

function modeLink(mode, map) {
  if (!mode) return clusterName(mode);
  return html("a", { class: "row", href: linkTo({ map, cluster: mode.id }) }, mark(mode.id), label(clusterName(mode)));
}

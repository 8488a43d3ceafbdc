// One machine: its novelty over time, and each sensor against what is usual.

import { byId, html, show, svg } from "./dom.js";
import { machineName, measure, novelty, plural } from "./format.js";
import { empty, gauge, label, table } from "./marks.js";

const STATUSES = { ok: "OK", warming: "Warming up", alarm: "Alarm" };

export function showMachine(machine, chosen) {
  const close = html("button", { class: "action", "data-close": "" }, "Close");
  if (chosen === undefined) {
    return show(byId("machine"), html("h2", {}, "Machine"), empty("Choose a machine to see its trail and its sensors."));
  }
  const name = label(machineName(chosen));
  if (!machine) {
    return show(byId("machine"), html("h2", {}, name, close), empty("This replica has no machine with that key."));
  }
  const { status, sensors, sensor_count, trail } = machine;
  show(
    byId("machine"),
    html("h2", {}, name, html("small", { class: `pill ${status}` }, STATUSES[status]), close),
    html(
      "div",
      { class: "detail" },
      html("p", { class: "muted" }, `${plural(machine.seen, "reading")} so far`),
      html("h3", {}, `Novelty ${novelty(machine.novelty)} `, html("small", {}, "· dashed: the alarm level")),
      history(trail.map((point) => point.novelty ?? 0)),
      table(["Sensor", "Now", "Usually", "Oddness"], sensors.map(sensorRow)),
      sensor_count > sensors.length && empty(`These are the oddest of ${plural(sensor_count, "sensor")}.`),
    ),
  );
}

function history(values) {
  const top = Math.max(1.3, ...values) * 1.08;
  const y = (value) => (100 * (1 - value / top)).toFixed(1);
  const points = values.map((value, place) => `${((100 * place) / Math.max(values.length - 1, 1)).toFixed(2)},${y(value)}`);
  const description = `Novelty over the last ${plural(values.length, "reading")}`;
  return svg(
    "svg",
    { class: "history", viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": description },
    svg("line", { x2: 100, y1: y(1), y2: y(1) }),
    svg("polyline", { points: points.join(" ") }),
  );
}

function sensorRow({ sensor, value, usual, strangeness }) {
  const isOdd = strangeness >= 1;
  return html(
    "tr",
    isOdd ? { class: "alarm" } : {},
    label(sensor, "td"),
    html("td", {}, isOdd && (value > usual ? "▲ " : "▼ "), measure(value)),
    html("td", {}, measure(usual)),
    html("td", { title: novelty(strangeness) }, gauge(strangeness, isOdd)),
  );
}

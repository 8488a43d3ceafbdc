// One incident: when it began and ended, and its sensors before and during it.

import { chart, sensorTitle } from "./chart.js";
import { html } from "./dom.js";
import { duration, time } from "./format.js";
import { empty } from "./marks.js";

const KINDS = { unusual: "Unusual values", stuck: "A stuck sensor", missing: "Missing sensors", silent: "Silence" };
const RESOLUTIONS = {
  recovered: "Recovered",
  new_mode: "A new mode",
  persisted: "Never recovered",
  accepted: "Accepted as normal",
  muted: "Muted",
  reset: "Reset",
};
const LEAST_BEFORE = 40; // points

export const isOpen = ({ event }) => event !== "closed";
export const kindOf = ({ kind, label }) => label ?? KINDS[kind];
export const endingOf = (alert) => (isOpen(alert) ? "Open" : (RESOLUTIONS[alert.resolution] ?? "Closed"));

export function whenOf(alert) {
  const { since, ts } = alert;
  if (isOpen(alert)) return since === null ? "" : `since ${time(since)}`;
  if (since === null) return ts === null ? "" : `until ${time(ts)}`;
  if (ts === null) return `from ${time(since)}`;
  return `${time(since)} to ${time(ts)}, ${duration(ts - since)}`;
}

export function incidentCharts(incident, isTimed = incident.since !== null) {
  const kept = incident.charts.filter(({ points }) => points.length);
  const drawn = kept.map((sensor) => sensorChart(incident, sensor, isTimed));
  return drawn.length ? html("div", { class: "charts" }, drawn) : empty("No readings were kept for this incident.");
}

function sensorChart(incident, sensor, isTimed) {
  const { points } = sensor;
  const start = incident.since ?? incident.opened_at;
  const end = endOf(incident, points.at(-1)[0]);
  // As much of the past as leaves the incident in sight.
  const before = points.filter(([place]) => place <= start);
  const from = Math.min(start - 3 * (end - start), before.at(-LEAST_BEFORE)?.[0] ?? -Infinity);
  const shown = points.filter(([place]) => place >= from);
  return chart(sensorTitle(sensor), shown, { isTimed, span: [start, end] });
}

/** Where the shading ends. Only a silence goes on past the `latest` point. */
function endOf(incident, latest) {
  if (incident.kind === "silent" && incident.since !== null) return Math.max(incident.ts ?? 0, latest);
  return isOpen(incident) ? latest : Math.min(incident.ts ?? latest, latest);
}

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

export const kindOf = ({ kind }) => KINDS[kind];
export const endingOf = ({ event, resolution }) => (event === "closed" ? (RESOLUTIONS[resolution] ?? "Closed") : "Open");

export function whenOf({ event, since, ts }) {
  if (since === null) return event === "closed" && ts !== null ? `until ${time(ts)}` : "";
  if (event !== "closed") return `since ${time(since)}`;
  return ts === null ? `from ${time(since)}` : `${time(since)} to ${time(ts)}, ${duration(ts - since)}`;
}

export function incidentCharts({ charts, since, ts, event, kind, opened_at }) {
  const isTimed = since !== null;
  const drawn = charts.filter(({ points }) => points.length).map((each) => {
    const [start, latest] = [since ?? opened_at, each.points.at(-1)[0]];
    const end = kind === "silent" && isTimed ? Math.max(ts ?? 0, latest) : event === "closed" ? Math.min(ts ?? latest, latest) : latest;
    // As much of the past as leaves the incident in sight.
    const before = each.points.filter(([place]) => place <= start);
    const from = Math.min(start - 3 * (end - start), before.at(-LEAST_BEFORE)?.[0] ?? -Infinity);
    return chart(sensorTitle(each), each.points.filter(([place]) => place >= from), { isTimed, span: [start, end] });
  });
  return drawn.length ? html("div", { class: "charts" }, drawn) : empty("No readings were kept for this incident.");
}

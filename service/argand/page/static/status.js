// This module shows the state of the service. Unless that is watching the machines, nothing on the page may say that
// all is well.

import { linkTo } from "./choice.js";
import { html } from "./dom.js";
import { count, duration, measure, plural, time } from "./format.js";
import { label } from "./marks.js";
import { figures } from "./parts.js";
import { report } from "./source.js";

const RATE_WINDOW_MS = 10_000;
// Each state has a title. Those in which the machines are not being watched have a warning too.
const STATES = {
  live: ["Live"],
  warming: ["Warming up"],
  empty: ["Waiting for readings", "No reading has been mapped yet."],
  starting: ["Starting", "The page is waiting for the service, or is still reading its history."],
  no_readings: ["No readings", "The whole feed has stopped, or the service has."],
  stalled: ["Stalled", "Readings are waiting, and the service is not taking some or all of them."],
  no_broker: ["No broker", "The page cannot read from Kafka, and is retrying. The log has the cause."],
  no_input: ["No input topic", "The service is waiting for its input topic to be created."],
  disconnected: ["Disconnected", "The page's server does not answer. Retrying…"],
};
let counts = [];

export const isWatching = ({ state }) => Boolean(report) || !STATES[state][1];
export const stateTitle = (overview) => (report ? "Report" : STATES[overview.state][0]);

export function warningOf(overview) {
  if (isWatching(overview)) return "";
  const last =
    overview.heard_ts && overview.messages.mapped ? ` The last reading was mapped at ${time(overview.heard_ts)}.` : "";
  return `${STATES[overview.state][1]}${last} How the machines are now is not known.`;
}

export function header(overview) {
  const alarms = overview.alarms.open_count;
  return [
    html("h1", {}, "Argand"),
    html(
      "span",
      { id: "state", class: `pill ${isWatching(overview) ? "ok" : "alarm"}`, role: "status" },
      stateTitle(overview),
    ),
    alarms > 0 && html("a", { id: "alarm-count", class: "pill alarm", href: linkTo({}) }, plural(alarms, "open alarm")),
    overview.simulated && html("span", { class: "pill" }, "Simulated pumps"),
    report && label(report.file, "b"),
    figures(report ? reportFigures(overview) : serviceFigures(overview)),
  ];
}

const reportFigures = ({ messages, machines }) => ({
  Machines: count(machines.total),
  Mapped: count(messages.mapped),
  Rejected: count(report.rejected),
  Sensitivity: measure(report.sensitivity),
});

function serviceFigures(overview) {
  const { messages, heard_ts, now_ts } = overview;
  const quietMs = Math.max(now_ts - heard_ts, 0);
  return {
    "Last reading": messages.mapped ? (quietMs < 3000 ? "just now" : `${duration(quietMs)} ago`) : "–",
    "Readings/s": count(rate(overview)),
    Mapped: count(messages.mapped),
    Rejected: count(messages.rejected),
    "Map error": messages.mapped ? measure(overview.map_error) : "–",
    Lag: count(overview.lag),
  };
}

/** Return the recent readings a second. Counts arrive in summaries, so this uses the times when those were sent. */
function rate({ heard_ts, now_ts, messages: { mapped }, state }) {
  if (!isWatching({ state }) || mapped < counts.at(-1)?.mapped) counts = [];
  if (heard_ts !== counts.at(-1)?.heard_ts) counts.push({ heard_ts, mapped });
  while (counts.length > 2 && heard_ts - counts[1].heard_ts >= RATE_WINDOW_MS) counts.shift();
  const end = Math.max(heard_ts, now_ts - RATE_WINDOW_MS);
  return counts.length > 1 ? (1000 * (mapped - counts[0].mapped)) / (end - counts[0].heard_ts) : null;
}

/** Return the mutes that have begun by the machine's own clock. The server leaves out those that have ended. */
export const activeMutes = ({ mutes, last_ts }) => mutes.filter(({ from_ms }) => (from_ms ?? -Infinity) <= last_ts);

/** Return a machine's status. An alarm is always shown, but OK only while the service is watching. */
export function statusPill(machine, overview) {
  const mutes = activeMutes(machine);
  const pill = (kind, text) => html("span", { class: `pill ${kind}` }, text);
  const muted =
    mutes.length > 0 && pill("muted", mutes.some(({ sensor }) => sensor === null) ? "Muted" : "Partly muted");
  if (machine.status === "alarm") return [pill("alarm", "Alarm"), muted];
  if (machine.is_gone) return pill("", "Forgotten");
  if (!isWatching(overview)) return [pill("", "Unknown"), muted];
  return muted || (machine.status === "ok" ? pill("ok", "OK") : pill("", "Warming up"));
}

// The service as a whole: its state, its figures and the share of it that this replica shows.

import { byId, html, setText, show } from "./dom.js";
import { count, measure, plural, time } from "./format.js";
import { figureList } from "./marks.js";

const RATE_WINDOW_S = 5;
const STATES = {
  starting: ["Starting", "The service is loading its model, or restoring its maps."],
  standby: ["Standby", "This replica holds no map, so look at another. It takes over if that one stops."],
  no_broker: ["No broker", "The service cannot reach Kafka, and is retrying. Its log has the cause."],
  no_input: ["No input topic", "The service is waiting for its input topic to be created."],
  empty: ["Waiting for readings", "The map appears with the first reading."],
  warming: ["Warming up", "Learning what is usual. No alarm opens yet."],
  live: ["Live"],
};

let history = [];
let heardAt = null;

export function showStatus(overview, hasPicture) {
  const [title, explanation] = STATES[overview.state];
  const isWatching = overview.shards.length > 0;
  if (isWatching) heardAt = Date.now();
  const warning = `No machine is being watched here. ${explanation}${lastPicture(heardAt ?? overview.lost_ts)}`;
  showState(overview.state, title, !isWatching && warning);
  const alarms = overview.machines.alarm;
  if (isWatching) document.title = alarms ? `(${count(alarms)}) Argand` : "Argand";
  byId("simulated").hidden = !overview.simulated;
  byId("notice").hidden = !explanation || (hasPicture && !isWatching);
  byId("notice").className = overview.state;
  show(byId("notice"), html("b", {}, title), html("span", { class: "muted" }, explanation));
  showShare(overview);
  const figures = {
    "Readings/s": count(rate(overview)),
    Mapped: count(overview.messages.mapped),
    Rejected: count(overview.messages.rejected),
    "Map error": overview.messages.mapped ? measure(overview.map_error) : "–",
    Lag: count(overview.lag),
  };
  show(byId("figures"), figureList(figures));
}

export function showDisconnected() {
  showState("disconnected", "Disconnected", `The service does not answer.${lastPicture(heardAt)} Retrying…`);
}

const lastPicture = (ms) => (ms ? ` This is how it was at ${time(ms)}.` : "");

function showState(state, title, warning) {
  setText("state", title);
  byId("state").className = `pill ${warning ? "disconnected" : state}`;
  setText("offline", warning || "");
  byId("offline").hidden = !warning;
  document.body.classList.toggle("offline", Boolean(warning));
  if (warning) document.title = `${title} · Argand`;
}

function showShare({ shards, shard_count }) {
  byId("share").hidden = shards.length === 0 || shards.length >= shard_count;
  const share = `${shards.length} of ${plural(shard_count, "shard")} (${shards.join(", ")})`;
  setText("share", `This replica shows ${share}. The other machines are on other replicas.`);
}

function rate({ clock_s, messages: { mapped } }) {
  const last = history.at(-1);
  if (last && (mapped < last.mapped || clock_s < last.clock_s)) history = []; // the service restarted
  history.push({ clock_s, mapped });
  while (history.length > 2 && clock_s - history[1].clock_s >= RATE_WINDOW_S) history.shift();
  const [first] = history;
  return clock_s > first.clock_s ? (mapped - first.mapped) / (clock_s - first.clock_s) : null;
}

// The service as a whole: its state, its figures and the share of it that this replica shows.

import { byId, html, setText, show } from "./dom.js";
import { count, measure, plural, time } from "./format.js";

const RATE_WINDOW_S = 5;
const STATES = {
  starting: ["Starting", "The service is loading its model, or restoring its maps."],
  standby: ["Standby", "This replica holds no map. It takes over if another one stops."],
  empty: ["Waiting for readings", "The map appears with the first reading."],
  warming: ["Warming up", "Learning what is usual. No alarm opens yet."],
  live: ["Live"],
};

let history = [];
let heardAt = null;

export function showStatus(overview) {
  const [title, explanation] = STATES[overview.state];
  const alarms = overview.machines.alarm;
  heardAt = Date.now();
  showState(overview.state, title);
  document.title = alarms ? `(${count(alarms)}) Argand` : "Argand";
  byId("simulated").hidden = !overview.simulated;
  byId("notice").hidden = !explanation;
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
  const figure = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  show(byId("figures"), Object.entries(figures).map(figure));
}

export function showDisconnected() {
  showState("disconnected", "Disconnected");
  setText("offline", `The service does not answer. ${heardAt ? `This is how it was at ${time(heardAt)}. ` : ""}Retrying…`);
}

function showState(state, title) {
  setText("state", title);
  byId("state").className = `pill ${state}`;
  byId("offline").hidden = state !== "disconnected";
  document.body.classList.toggle("offline", state === "disconnected");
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

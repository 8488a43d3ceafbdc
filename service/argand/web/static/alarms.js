// Open alarms, then those that have closed.

import { byId, html, setText, show } from "./dom.js";
import { count, machineName, time } from "./format.js";
import { empty, label } from "./marks.js";

const RESOLUTIONS = { recovered: "Recovered", accepted: "Accepted as normal", new_mode: "A new mode", reset: "Reset" };

export function showAlarms({ open_count, open, closed }) {
  setText("alarm-count", open_count ? `${count(open_count)} open` : "");
  show(
    byId("alarms"),
    !open_count && empty("No open alarms."),
    open.map(incident),
    open_count > open.length && empty(`${count(open_count - open.length)} more are open.`),
    closed.map(incident),
  );
}

function incident({ event, key, ts, summary, resolution }) {
  const isOpen = event === "opened";
  const when = isOpen ? time(ts) && `since ${time(ts)}` : `${RESOLUTIONS[resolution] ?? "Closed"} ${time(ts)}`;
  return html(
    "button",
    { class: `incident ${event}`, "data-key": JSON.stringify(key) },
    html("span", { class: "row" }, label(machineName(key), isOpen ? "b" : "span"), html("small", { class: "end" }, when)),
    html("span", isOpen ? {} : { class: "muted" }, summary),
  );
}

// Open alarms, then those that have closed.

import { byId, html, setText, show } from "./dom.js";
import { count, machineName, time } from "./format.js";
import { empty, label } from "./marks.js";

const RESOLUTIONS = {
  recovered: "Recovered",
  new_mode: "A new mode",
  persisted: "Never recovered",
  accepted: "Accepted as normal",
  muted: "Muted",
  reset: "Reset",
};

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

function incident({ event, key, ts, since, summary, resolution }) {
  const isOpen = event !== "closed";
  const when = isOpen ? time(since) && `since ${time(since)}` : `${RESOLUTIONS[resolution] ?? "Closed"} ${time(ts)}`;
  return html(
    "button",
    { class: `incident ${isOpen ? "opened" : "closed"}`, "data-key": JSON.stringify(key) },
    html("span", { class: "row" }, label(machineName(key), isOpen ? "b" : "span"), html("small", { class: "end" }, when)),
    html("span", isOpen ? {} : { class: "muted" }, summary),
  );
}

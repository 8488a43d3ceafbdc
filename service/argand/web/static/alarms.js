// Open alarms, then those that have closed, a page at a time.

import { linkTo } from "./choice.js";
import { byId, html, setText, show } from "./dom.js";
import { count, machineName } from "./format.js";
import { endingOf, whenOf } from "./incident.js";
import { steadyList } from "./list.js";
import { label } from "./marks.js";

const showRows = steadyList(byId("alarms"));

export function showAlarms({ open_count, open }, { closed, pages }, page, isWatching) {
  const more = open_count > open.length ? `, the newest ${open.length} listed` : "";
  setText("alarm-count", open_count ? `${count(open_count)} open${more}` : "");
  setText("no-alarms", open_count ? "" : isWatching ? "No open alarms." : "Alarms are not known.");
  showRows([...(page ? [] : open), ...closed].map(incidentRow), page);
  const turn = (text, to) => html("button", { class: "action", "data-page": to, ...(to < 0 || to >= pages ? { disabled: "" } : {}) }, text);
  show(byId("pager"), (pages > 1 || page > 0) && [turn("Newer", page - 1), html("small", {}, `${page + 1} of ${pages}`), turn("Older", page + 1)]);
}

export function incidentRow(alert) {
  const isOpen = alert.event !== "closed";
  return html(
    "a",
    { class: `incident ${isOpen ? "opened" : "closed"}`, href: linkTo({ incident: alert.incident, key: alert.key }) },
    html("span", { class: "row" }, label(machineName(alert.key), isOpen ? "b" : "span"), html("small", { class: "end" }, isOpen ? whenOf(alert) : endingOf(alert))),
    html("span", isOpen ? {} : { class: "muted" }, alert.summary),
    !isOpen && html("small", {}, whenOf(alert)),
  );
}

// Open alarms, then those that have closed, a page at a time.

import { linkTo } from "./choice.js";
import { byId, html, setText, show } from "./dom.js";
import { count, machineName } from "./format.js";
import { endingOf, isOpen, whenOf } from "./incident.js";
import { steadyList } from "./list.js";
import { label } from "./marks.js";

const showRows = steadyList(byId("alarms"));

export function showAlarms({ open_count, open }, { closed, pages }, page, isWatching) {
  const more = open_count > open.length ? `, the newest ${open.length} listed` : "";
  const allClear = isWatching ? "No open alarms." : "Alarms are not known.";
  setText("alarm-count", open_count ? `${count(open_count)} open${more}` : "");
  setText("no-alarms", open_count ? "" : allClear);
  const listed = page === 0 ? [...open, ...closed] : closed;
  showRows(listed.map(incidentRow), page);
  show(byId("pager"), (pages > 1 || page > 0) && pager(page, pages));
}

function pager(page, pages) {
  const turn = (text, to, disabled) => html("button", { class: "action", "data-page": to, disabled }, text);
  return [
    turn("Newer", page - 1, page === 0),
    html("small", {}, `${page + 1} of ${pages}`),
    turn("Older", page + 1, page + 1 >= pages),
  ];
}

export function incidentRow(alert) {
  const href = linkTo({ incident: alert.incident, key: alert.key });
  const topLine = (name, note) => html("span", { class: "row" }, name, html("small", { class: "end" }, note));
  const name = machineName(alert.key);
  if (isOpen(alert)) {
    const summary = html("span", {}, alert.summary);
    return html("a", { class: "incident opened", href }, topLine(label(name, "b"), whenOf(alert)), summary);
  }
  return html(
    "a",
    { class: "incident closed", href },
    topLine(label(name), endingOf(alert)),
    html("span", { class: "muted" }, alert.summary),
    html("small", {}, whenOf(alert)),
  );
}

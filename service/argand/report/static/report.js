// Draws a report from the data that is packed with it.

import { clusterBrief, clusterTable, shareOf } from "./clusters.js";
import { byId, html, setText, show } from "./dom.js";
import { count, machineName, plural, shortened } from "./format.js";
import { endingOf, incidentCharts, kindOf, whenOf } from "./incident.js";
import { empty, figureList, label, table, tableRow } from "./marks.js";
import { showPlane } from "./plane.js";
import { placeText, timeline } from "./timeline.js";

const report = JSON.parse(byId("data").textContent);
const charted = new Map(report.incidents.map((incident) => [incident.incident, incident]));
const spans = new Map(report.spans.map((span) => [span.incident, span]));
const at = (place) => placeText(place, report.is_timed);

function showHeader() {
  setText("file", report.file);
  const figures = {
    Readings: count(report.readings),
    Rejected: count(report.rejected),
    Machines: count(report.machines.length),
    Incidents: count(report.incident_count),
    Sensitivity: `${report.sensitivity}`,
  };
  show(byId("figures"), figureList(figures));
  const warnings = report.warnings.map((text) => html("p", { class: "name" }, text));
  show(byId("warnings"), warnings);
  byId("warnings").hidden = !warnings.length;
}

function showFailures() {
  const lines = report.score.map((line) => html("p", {}, line));
  const hint = html(
    "p",
    { class: "muted" },
    "A higher --sensitivity catches more and sooner, and a lower one pages less.",
  );
  const rows = report.failures.map((failure) =>
    tableRow(label(machineName(failure.key)), label(failure.label), at(failure.start), outcome(failure)),
  );
  const listed = html("div", { class: "scroll" }, table(["Machine", "Marked as", "Began", "Outcome"], rows));
  show(byId("failures"), lines, hint, rows.length > 0 && listed);
  byId("failures-card").hidden = false;
}

function outcome({ incident, verdict }) {
  if (!incident) return html("b", { class: "alarm" }, "Missed");
  return charted.has(incident) ? html("a", { href: `#${incident}` }, `Caught ${verdict}`) : `Caught ${verdict}`;
}

function showTimeline() {
  const { first, last, is_timed, off_the_timeline } = report;
  const leftOut = off_the_timeline ? `; ${plural(off_the_timeline, "reading")} with far-off times left out` : "";
  setText("range", `${at(first)} to ${at(last)}${is_timed ? ", in UTC" : ""}${leftOut}`);
  show(byId("timeline"), timeline(report, charted));
}

function showMaps() {
  const { maps, map_count } = report;
  const options = maps.map(({ key, map }) => html("option", {}, shortened(key ?? map, 40)));
  const rest = map_count - maps.length;
  show(byId("maps"), options, rest > 0 && html("option", { disabled: true }, `and ${count(rest)} smaller`));
  byId("maps").hidden = maps.length < 2;
  byId("maps").addEventListener("change", ({ target }) => showMap(maps[target.selectedIndex]));
  showMap(maps[0]);
}

function showMap(plane) {
  const { clusters } = plane;
  const entry = (cluster) => {
    const brief = html("summary", {}, clusterBrief(cluster, shareOf(cluster, clusters)));
    return html("details", { open: clusters.length < 3 }, brief, clusterTable(cluster));
  };
  showPlane(plane, null, "sampled reading");
  show(byId("modes"), clusters.length ? clusters.map(entry) : empty("It found no clusters."));
}

function showIncidents() {
  const startOf = ({ incident }) => spans.get(incident).start;
  const entries = report.incidents.toSorted((a, b) => startOf(a) - startOf(b)).map(incidentEntry);
  const isPartial = entries.length < report.incident_count;
  setText("incident-count", isPartial ? `the ${count(entries.length)} longest; --alerts writes all` : "");
  show(byId("incidents"), entries, !report.incident_count && empty("There were none."));
}

function incidentEntry(incident) {
  const { start, end, is_false } = spans.get(incident.incident);
  const places = end === null ? `${at(start)} on` : `${at(start)} to ${at(end)}`;
  const heading = html(
    "p",
    { class: "row" },
    label(machineName(incident.key), "b"),
    html("span", {}, kindOf(incident)),
    html("small", { class: "pill" }, endingOf(incident)),
    is_false && html("small", { class: "pill alarm" }, "No known failure"),
    html("small", { class: "end" }, whenOf(incident) || places),
  );
  const summary = html("p", { class: "name" }, incident.summary);
  return html("article", { id: incident.incident }, heading, summary, incidentCharts(incident, report.is_timed));
}

showHeader();
if (report.score) showFailures();
showTimeline();
showMaps();
showIncidents();

// Draws a report from the data that is packed with it.

import { clusterBrief, clusterTable, shareOf } from "./clusters.js";
import { byId, html, setText, show } from "./dom.js";
import { count, machineName, plural, shortened } from "./format.js";
import { endingOf, incidentCharts, kindOf, whenOf } from "./incident.js";
import { empty, label, table } from "./marks.js";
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
  show(byId("figures"), Object.entries(figures).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
  const leftOut = report.off_the_timeline ? `; ${plural(report.off_the_timeline, "reading")} with far-off times left out` : "";
  setText("range", `${at(report.first)} to ${at(report.last)}${report.is_timed ? ", in UTC" : ""}${leftOut}`);
}

function showFailures() {
  const verdict = ({ incident, verdict }) =>
    !incident ? html("b", { class: "alarm" }, "Missed") : html("a", charted.has(incident) ? { href: `#${incident}` } : {}, `Caught ${verdict}`);
  const row = (failure) =>
    html("tr", {}, [label(machineName(failure.key)), label(failure.label), at(failure.start), verdict(failure)].map((cell) => html("td", {}, cell)));
  byId("failures-card").hidden = false;
  show(
    byId("failures"),
    report.score.map((line) => html("p", {}, line)),
    html("p", { class: "muted" }, "A higher --sensitivity catches more and sooner, and a lower one pages less."),
    html("div", { class: "scroll" }, table(["Machine", "Marked as", "Began", "Outcome"], report.failures.map(row))),
  );
}

function showMap(plane) {
  const entry = (cluster) =>
    html("details", plane.clusters.length < 3 ? { open: "" } : {}, html("summary", {}, clusterBrief(cluster, shareOf(cluster, plane.clusters))), clusterTable(cluster));
  showPlane(plane, null, "sampled reading");
  show(byId("modes"), plane.clusters.map(entry), !plane.clusters.length && empty("It found no clusters."));
}

function showMaps() {
  const { maps, map_count } = report;
  const option = ({ key, map }) => html("option", {}, shortened(key ?? map, 40));
  show(byId("maps"), maps.map(option), map_count > maps.length && html("option", { disabled: "" }, `and ${count(map_count - maps.length)} smaller`));
  byId("maps").hidden = maps.length < 2;
  byId("maps").addEventListener("change", ({ target }) => showMap(maps[target.selectedIndex]));
  showMap(maps[0]);
}

function showIncidents() {
  const entry = (incident) => {
    const { start, end, is_false } = spans.get(incident.incident);
    return html(
      "article",
      { id: incident.incident },
      html(
        "p",
        { class: "row" },
        label(machineName(incident.key), "b"),
        html("span", {}, kindOf(incident)),
        html("small", { class: "pill" }, endingOf(incident)),
        is_false && html("small", { class: "pill alarm" }, "No known failure"),
        html("small", { class: "end" }, whenOf(incident) || `${at(start)}${end === null ? " on" : ` to ${at(end)}`}`),
      ),
      html("p", { class: "name" }, incident.summary),
      incidentCharts(incident),
    );
  };
  const inOrder = report.incidents.toSorted((a, b) => spans.get(a.incident).start - spans.get(b.incident).start);
  setText("incident-count", charted.size < report.incident_count ? `the ${count(charted.size)} longest; --alerts writes all` : "");
  show(byId("incidents"), inOrder.map(entry), !inOrder.length && empty("There were none."));
}

showHeader();
if (report.score) showFailures();
show(byId("timeline"), timeline(report, charted));
showMaps();
showIncidents();

// The shown map's clusters. Each opens to its whole profile.

import { byId, html, show } from "./dom.js";
import { clusterName, measure, percent } from "./format.js";
import { empty, label, mark, table } from "./marks.js";

export function showClusters(clusters) {
  const total = clusters.reduce((sum, { size }) => sum + size, 0);
  show(byId("clusters"), clusters.map((cluster) => entry(cluster, total)), !clusters.length && empty("No clusters yet."));
}

function entry(cluster, total) {
  const trait = ({ sensor, centre, contrast, aspect }) =>
    label(`${contrast > 0 ? "↑" : "↓"} ${sensor} ${aspect ? `${aspect} ` : ""}${measure(centre)}`);
  const sensorRow = ([sensor, centre]) =>
    html("tr", {}, label(sensor, "td"), html("td", {}, measure(centre)), html("td", {}, measure(cluster.spread[sensor])));
  return html(
    "details",
    { id: `cluster-${cluster.id}` },
    html(
      "summary",
      {},
      html("span", { class: "row" }, mark(cluster.id), label(clusterName(cluster)), cluster.name && html("small", { class: "end" }, `#${cluster.id}`)),
      html("span", { class: "traits muted" }, cluster.set_apart_by.map(trait)),
      html("span", { title: "Share of the clustered readings" }, percent(cluster.size / (total || 1))),
    ),
    table(["Sensor", "Centre", "Spread"], Object.entries(cluster.centre).map(sensorRow)),
  );
}

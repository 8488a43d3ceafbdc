// A cluster in brief, and its whole profile.

import { html } from "./dom.js";
import { clusterName, measure, percent } from "./format.js";
import { label, mark, table } from "./marks.js";

export function shareOf(cluster, clusters) {
  const total = clusters.reduce((sum, { size }) => sum + size, 0);
  return total ? cluster.size / total : 0;
}

export function clusterBrief(cluster, share) {
  const trait = ({ sensor, centre, contrast, aspect }) => {
    const value = aspect ? `${aspect} ${measure(centre)}` : measure(centre, cluster.spread[sensor]);
    return label(`${contrast > 0 ? "↑" : "↓"} ${sensor} ${value}`);
  };
  const likest = cluster.most_like != null && label(`against #${cluster.most_like}`);
  return [
    html(
      "span",
      { class: "row" },
      mark(cluster.id),
      label(clusterName(cluster), "b"),
      cluster.name && html("small", {}, `#${cluster.id}`),
      html("span", { class: "end", title: "Share of the clustered readings" }, percent(share)),
    ),
    html("span", { class: "traits muted" }, cluster.set_apart_by.map(trait), likest),
  ];
}

export function clusterTable({ sensors, centre, spread, set_apart_by }) {
  const telling = new Set(set_apart_by.map(({ sensor }) => sensor));
  const row = (sensor) =>
    html(
      "tr",
      { class: telling.has(sensor) && "apart" },
      label(sensor, "td"),
      html("td", {}, measure(centre[sensor], spread[sensor])),
      html("td", {}, measure(spread[sensor])),
    );
  return table(["Sensor", "Centre", "Spread"], sensors.map(row));
}

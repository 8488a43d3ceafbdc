// This card shows a map, and says how to read it: whose it is, and which sensors rise in which direction.

import { linkTo } from "./choice.js";
import { html, svg } from "./dom.js";
import { count, machineName, measure, plural, shortened } from "./format.js";
import { label } from "./marks.js";
import { givenName, mapName, modeName, modeTag, sharedMaps } from "./modes.js";
import { button, card, local, note, select, set } from "./parts.js";
import { drawPlane } from "./plane.js";
import { report } from "./source.js";

const MAX_NAMED = 3;
const BEARINGS = ["right", "up and right", "up", "up and left", "left", "down and left", "down", "down and right"];

/** Return the card. `trail` is the path of the machine `chosen`, and `canSwitch` adds a menu of the shared maps. */
export function mapCard(plane, { fleet, range }, { trail, chosen, canSwitch } = {}) {
  if (!plane?.map)
    return card(
      "map-card",
      "Map",
      [],
      note(report ? "The report has only the largest maps." : "The map appears with the first reading."),
    );
  const isWhole = local.get("whole") ?? false;
  queueMicrotask(() => drawPlane(plane, { trail, chosen, isWhole }));
  const maps = sharedMaps().map((id) => [id, mapName(id)]);
  const tools = [
    canSwitch &&
      maps.length > 1 &&
      select("map-choice", "Map", maps, plane.map, (map) => (location.hash = linkTo({ map }))),
    button("Whole grid", () => set("whole", !isWhole), { id: "whole", "aria-pressed": `${isWhole}` }),
  ];
  const keys = fleet.machines.filter(({ map }) => map === plane.map).map(({ key }) => machineName(key));
  const points =
    range.isWhole && !report
      ? "Each point is a recent reading, and a cross is one in alarm."
      : "Each point is the mean of some readings of one machine in one mode.";
  return card(
    "map-card",
    label(mapName(plane.map)),
    tools,
    html(
      "div",
      { class: "stage", role: "img", "aria-label": `A map with ${plural(plane.clusters.length, "cluster")}` },
      html("canvas", { id: "plane" }),
    ),
    plane.directions.length > 0 &&
      html(
        "ul",
        { id: "directions" },
        html("li", {}, html("small", {}, "Rising towards:")),
        plane.directions.map(direction),
      ),
    note(
      `It is for ${plural(keys.length, "machine")} (${few(keys)}) with the sensors ${few(plane.sensors)}. ${points}`,
      !plane.learning && " Learning is frozen.",
    ),
  );
}

function few(names) {
  const first = names
    .slice(0, MAX_NAMED)
    .map((name) => shortened(name, 40))
    .join(", ");
  return names.length > MAX_NAMED ? `${first} and ${count(names.length - MAX_NAMED)} more` : first;
}

function direction({ sensor, re, im }) {
  const degrees = (Math.atan2(im, re) * 180) / Math.PI;
  const arrow = svg("path", { d: "M-8 0H8M3-4L8 0L3 4", transform: `rotate(${-degrees})` });
  const bearing = BEARINGS[Math.round((degrees + 360) / 45) % 8];
  const picture = svg(
    "svg",
    { class: "arrow", viewBox: "-10 -10 20 20", role: "img", "aria-label": `rises going ${bearing}` },
    arrow,
  );
  return html("li", { class: "row" }, picture, label(sensor), Math.hypot(re, im) < 0.6 && html("small", {}, "loosely"));
}

/** Return the sensors that set a cluster apart from the one most like it. */
export function traitsOf({ map, set_apart_by, spread, most_like }) {
  const trait = ({ sensor, centre, contrast, aspect }) => {
    const value = aspect ? `${aspect} ${measure(centre)}` : measure(centre, spread[sensor]);
    return label(`${contrast > 0 ? "↑" : "↓"} ${sensor} ${value}`);
  };
  return html(
    "small",
    { class: "row wrap" },
    set_apart_by.map(trait),
    most_like != null && label(`against ${modeName(map, most_like)}`),
  );
}

export function clusterLink(cluster, machines) {
  const { map, id } = cluster;
  const members = machines.filter((each) => each.map === map && each.mode === id).length;
  const number = givenName(map, id) !== undefined && html("small", {}, `#${id}`);
  const heading = html(
    "span",
    { class: "row" },
    html("b", {}, modeTag(map, id)),
    number,
    html("small", { class: "end" }, `${plural(members, "machine")} ${report ? "at the end" : "now"}`),
  );
  return html("a", { class: "cluster", href: linkTo({ map, cluster: id }) }, heading, traitsOf(cluster));
}

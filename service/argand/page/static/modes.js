// This module names clusters. Each map numbers its own from 1, so with several maps a name also says whose it is.

import { linkTo } from "./choice.js";
import { html } from "./dom.js";
import { label, mark } from "./marks.js";

const MARKS_APART = 11; // Each map's marks are offset by this, which is coprime to the counts of colours and shapes.
let maps = new Map();
let sharedCount = 0;

/** Remember the maps of `/api/fleet`, and number the shared ones in order. */
export function setMaps(known) {
  const shared = Object.keys(known).filter((id) => known[id].key === null);
  const numbered = Object.entries(known).sort(([, one], [, other]) => one.number - other.number);
  let count = 0;
  maps = new Map(numbered.map(([id, map]) => [id, { ...map, place: map.key === null ? count++ : 0 }]));
  sharedCount = shared.length;
}

export const sharedMaps = () => [...maps].filter(([, map]) => map.key === null && map.is_in_use).map(([id]) => id);

function letterOf(id) {
  const { key, place = 0 } = maps.get(id) ?? {};
  if (key !== null || sharedCount < 2) return "";
  return String.fromCharCode(65 + (place % 26)).repeat(1 + Math.floor(place / 26));
}

export function mapName(id) {
  const key = maps.get(id)?.key;
  return key == null ? `Map ${letterOf(id)}`.trim() : `Map of ${key}`;
}

export const givenName = (map, cluster) => maps.get(map)?.names[cluster];
/** Return the number that chooses a cluster's colour and shape, or null if there is no cluster. */
export const markOf = (map, cluster) =>
  cluster == null || cluster < 0 ? null : cluster + MARKS_APART * (maps.get(map)?.place ?? 0);

export function modeName(map, cluster) {
  if (cluster == null || cluster < 0) return "No mode";
  const name = givenName(map, cluster);
  return name === undefined ? `Cluster ${letterOf(map)}${cluster}` : `${name}${letterOf(map) && ` (${letterOf(map)})`}`;
}

/** Return a mode's name among those of the whole fleet, where each key may have its own map. */
export function modeNameInFleet(map, cluster) {
  const key = maps.get(map)?.key;
  return modeName(map, cluster) + (key == null || cluster == null ? "" : ` of ${key}`);
}

export const modeTag = (map, cluster, name = modeName(map, cluster)) =>
  html("span", { class: "row" }, mark(markOf(map, cluster)), label(name));

export const modeLink = (map, cluster, name) =>
  cluster == null ? modeTag(map, cluster) : html("a", { href: linkTo({ map, cluster }) }, modeTag(map, cluster, name));

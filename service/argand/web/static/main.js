// Polls the service and hands each answer to its panel.

import { showAlarms } from "./alarms.js";
import { choice, linkTo } from "./choice.js";
import { clusterBrief, shareOf } from "./clusters.js";
import { copy } from "./commands.js";
import { byId, html, show } from "./dom.js";
import { showMachines } from "./machines.js";
import { empty } from "./marks.js";
import { showPanel } from "./panel.js";
import { showPlane } from "./plane.js";
import { showDisconnected, showStatus } from "./status.js";

const POLL_MS = 1000;
const TYPING_MS = 150;
const TIMEOUT_MS = 8000;

let timer;
let latestTurn = 0;
let page = 0;
let hasPicture = false;
let subjectShown = null;

async function get(route, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const reply = await fetch(`api/${route}?${given}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (reply.status === 404) return null;
  if (!reply.ok) throw new Error(`${route}: ${reply.status}`);
  return reply.json();
}

async function fetchAll(chosen) {
  const incident = chosen.incident === undefined ? null : await get("incident", { id: chosen.incident });
  if (incident) chosen.key = incident.key;
  const { key, map, sensor, search } = chosen;
  const [incidents, machines, plane, machine, past] = await Promise.all([
    get("incidents", { page }),
    get("machines", { q: search, map, mode: chosen.cluster }),
    get("plane", { key, map, cluster: chosen.cluster }),
    key === undefined ? null : get("machine", { key, sensor }),
    key === undefined ? null : get("incidents", { key }),
  ]);
  const cluster = plane.clusters.find(({ id }) => `${id}` === chosen.cluster);
  // It comes last, so that it tells if the others are blank because the maps have just been lost.
  return { incident, incidents, machines, plane, machine, past, cluster, overview: await get("overview") };
}

async function refresh() {
  const turn = ++latestTurn;
  const chosen = { ...choice(), search: byId("search").value.trim() };
  clearTimeout(timer);
  if (document.hidden) return;
  const answers = await fetchAll(chosen).catch(() => null);
  if (turn !== latestTurn) return; // the reader has since asked for something else
  refreshIn(POLL_MS);
  if (!answers) return showDisconnected();
  const isWatching = answers.overview.shards.length > 0;
  showStatus(answers.overview, hasPicture);
  if (isWatching || !hasPicture) showAll(chosen, answers, isWatching);
  hasPicture ||= isWatching;
}

function showAll(chosen, answers, isWatching) {
  const { overview, incidents, machines, plane, machine, cluster } = answers;
  showAlarms(overview.alarms, incidents, page, isWatching);
  showMachines(machines, overview.machines.total, { ...chosen, cluster });
  showPanel(chosen, answers);
  showClusters(plane, cluster);
  showPlane(plane, machine, "recent reading");
  reveal(linkTo({ ...chosen, sensor: undefined, search: undefined }));
}

/** Bring the panel into sight when something else has been chosen. */
function reveal(subject) {
  if (subject !== subjectShown && subject !== linkTo({})) {
    const isNarrowWindow = getComputedStyle(byId("panel")).overflowY === "visible";
    byId("panel").scrollTop = 0;
    if (isNarrowWindow) byId("panel-card").scrollIntoView();
  }
  subjectShown = subject;
}

function showClusters({ map, clusters }, chosen) {
  const link = (cluster) =>
    html(
      "a",
      { class: "cluster", href: linkTo({ map, cluster: cluster.id }), "aria-current": cluster === chosen },
      clusterBrief(cluster, shareOf(cluster, clusters)),
    );
  const links = clusters.toSorted((a, b) => a.id - b.id).map(link);
  show(byId("clusters"), links.length ? links : empty("No clusters yet."));
}

function refreshIn(delayMs) {
  clearTimeout(timer);
  timer = setTimeout(refresh, delayMs);
}

document.addEventListener("click", ({ target }) => {
  if ("copy" in target.dataset) copy(target);
  if ("page" in target.dataset) {
    page = Number(target.dataset.page);
    refresh();
  }
});
document.addEventListener("change", ({ target }) => {
  if (target.id === "sensor") location.hash = linkTo({ ...choice(), sensor: target.value });
});
byId("search").addEventListener("input", () => refreshIn(TYPING_MS));
document.addEventListener("visibilitychange", refresh);
addEventListener("hashchange", refresh);
refresh();

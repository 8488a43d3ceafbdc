// Polls the service and hands each answer to its panel.

import { showAlarms } from "./alarms.js";
import { choose, chosenKey } from "./choice.js";
import { showClusters } from "./clusters.js";
import { byId } from "./dom.js";
import { showMachine } from "./machine.js";
import { showMachines } from "./machines.js";
import { showPlane } from "./plane.js";
import { showDisconnected, showStatus } from "./status.js";

const POLL_MS = 1000;
const TYPING_MS = 150;
const TIMEOUT_MS = 8000;

let timer;
let latestTurn = 0;

async function get(route, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const reply = await fetch(`api/${route}?${given}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (route === "machine" && reply.status === 404) return null;
  if (!reply.ok) throw new Error(`${route}: ${reply.status}`);
  return reply.json();
}

async function fetchAll(key) {
  const [overview, machines, plane, machine] = await Promise.all([
    get("overview"),
    get("machines", { q: byId("search").value.trim() }),
    get("plane", { key }),
    key === undefined ? null : get("machine", { key }),
  ]);
  return { overview, machines, plane, machine };
}

async function refresh() {
  const turn = ++latestTurn;
  const key = chosenKey();
  clearTimeout(timer);
  if (document.hidden) return;
  const answers = await fetchAll(key).catch(() => null);
  if (turn !== latestTurn) return; // the reader has since asked for something else
  refreshIn(POLL_MS);
  if (!answers) return showDisconnected();
  const { overview, machines, plane, machine } = answers;
  showStatus(overview);
  showAlarms(overview.alarms);
  showMachines(machines, overview.machines.total, key);
  showMachine(machine, key);
  showClusters(plane.clusters);
  showPlane(plane, machine);
}

function refreshIn(delayMs) {
  clearTimeout(timer);
  timer = setTimeout(refresh, delayMs);
}

document.addEventListener("click", ({ target }) => {
  const key = target.closest("[data-key]")?.dataset.key;
  if (key) {
    choose(JSON.parse(key));
    byId("machine-card").scrollIntoView({ block: "nearest" }); // a narrow window has it further down
  } else if (target.closest("[data-close]")) choose(undefined);
});
byId("search").addEventListener("input", () => refreshIn(TYPING_MS));
document.addEventListener("visibilitychange", refresh);
addEventListener("hashchange", refresh);
refresh();

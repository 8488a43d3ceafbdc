// This module picks the view that the address names, and keeps it up to date.
// A view has `load`, which asks for what it needs, and `render`, which turns that into elements.

import { setAccess } from "./actions.js";
import { chartWidth } from "./chart.js";
import { chosen } from "./choice.js";
import * as cluster from "./cluster_view.js";
import * as compare from "./compare_view.js";
import { byId, show } from "./dom.js";
import * as fleetView from "./fleet_view.js";
import { count } from "./format.js";
import * as hours from "./hours_view.js";
import * as incident from "./incident_view.js";
import * as incidents from "./incidents_view.js";
import * as machine from "./machine_view.js";
import { setMaps } from "./modes.js";
import { local, note } from "./parts.js";
import { controls, rangeOf } from "./range.js";
import { ask, report } from "./source.js";
import { header, isWatching, stateTitle, warningOf } from "./status.js";

const POLL_MS = 1000;
const WAIT_FACTOR = 5; // A view is loaded again only after this many times as long as it took to load.
const TABS = new Map(Object.entries({ incidents, hours, compare }));
const REBUILDING = "The page is still reading its older history from Kafka, so parts of that are missing.";
const NO_OVERVIEW = { state: "disconnected", alarms: { open_count: 0 }, messages: {}, machines: {} };

let overview = null;
let shown = null; // This is the view that was last loaded, with its data and the context in which it was loaded.
let problem = "";
let subject; // This is the choice without its range, as JSON.
let loadCount = 0; // This counts loads, so that the answer to an overtaken one is dropped.
let viewDueAt = 0;

/** Return the view for a choice, and the tab that it belongs to. */
function viewOf(choice) {
  if (choice.incident !== undefined) return [incident, "incidents"];
  if (choice.key !== undefined) return [machine, "fleet"];
  if (choice.cluster !== undefined) return [cluster, "fleet"];
  return TABS.has(choice.view) ? [TABS.get(choice.view), choice.view] : [fleetView, "fleet"];
}

function draw() {
  if (!overview) return;
  const [choice, width] = [chosen(), chartWidth()];
  const [, tab] = viewOf(choice);
  const [warning, alarms] = [
    warningOf(overview) || problem || (overview.is_rebuilding ? REBUILDING : ""),
    overview.alarms.open_count,
  ];
  show(byId("header"), header(overview));
  if (byId("warning").textContent !== warning) byId("warning").textContent = warning;
  byId("warning").hidden = !warning;
  const state = isWatching(overview) ? "" : `${stateTitle(overview)} · `;
  document.title = `${state}${alarms ? `(${count(alarms)}) ` : ""}Argand`;
  const range = rangeOf(choice, overview, shown?.context.fleet.machines);
  show(byId("controls"), controls(choice, tab, range, overview.last_ts != null));
  show(
    byId("view"),
    shown
      ? shown.view.render(shown.data, { ...shown.context, overview })
      : note(problem ? "This cannot be loaded now." : "Loading…"),
  );
  // Charts learn their width only from being shown, so a change of it needs a second pass.
  if (chartWidth() !== width && document.querySelector(".charts")) draw();
}

async function loadView() {
  const [own, choice, beganAt] = [++loadCount, chosen(), Date.now()];
  const [view] = viewOf(choice);
  viewDueAt = Infinity;
  try {
    const [fleet, access] = await Promise.all([ask("fleet"), ask("access")]);
    const context = { choice, fleet, range: rangeOf(choice, overview, fleet.machines) };
    const data = await view.load(context);
    if (own !== loadCount) return;
    setMaps(fleet.maps);
    setAccess(access);
    [shown, problem] = [{ view, data, context }, ""];
  } catch (error) {
    if (own !== loadCount) return;
    problem = `This view could not be brought up to date. ${error.message}`;
  }
  viewDueAt = Date.now() + Math.max(view.refreshMs ?? 0, WAIT_FACTOR * (Date.now() - beganAt) - POLL_MS);
  draw();
}

async function poll() {
  if (!document.hidden || !overview) {
    const before = overview;
    overview = await ask("overview").catch(() => null);
    overview ??= { ...(before ?? NO_OVERVIEW), state: "disconnected" };
    draw();
    const hasNewAlarms = overview.alarms.open_count !== before?.alarms.open_count && viewDueAt < Infinity;
    if (Date.now() >= viewDueAt || hasNewAlarms) loadView();
  }
  if (!report) setTimeout(poll, POLL_MS);
}

/** Show what the URL now names. A new subject first clears the old one, so that nobody can act on it by mistake. */
function follow() {
  const { from, to, last, ...choice } = chosen();
  const [before, isFirst] = [subject, subject === undefined];
  subject = JSON.stringify(choice);
  if (isFirst) return;
  if (subject !== before) {
    shown = null;
    local.clear();
    byId("action").close();
    byId("view").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  draw();
  if (overview) loadView();
}

let frame;
function drawSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

addEventListener("hashchange", follow);
addEventListener("reload", loadView);
for (const event of ["redraw", "resize"]) addEventListener(event, drawSoon);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawSoon);
follow();
poll();

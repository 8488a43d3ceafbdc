// This view shows one incident: its sensors before and during it, those that began with it, and earlier ones like it.

import {
  accept,
  acknowledge,
  actionLog,
  labelAsFault,
  markAsNormal,
  mayAct,
  mute,
  takeLabelBack,
  toolbar,
} from "./actions.js";
import { charts } from "./chart.js";
import { linkTo } from "./choice.js";
import { html } from "./dom.js";
import { count, duration, novelty, time } from "./format.js";
import { endingOf, hasSeverity, incidentList, isOpen, kindOf, spanOf, summaryOf } from "./incidents.js";
import { machineLink } from "./machines.js";
import { label } from "./marks.js";
import { card, figures, local, note } from "./parts.js";
import { ask } from "./source.js";

const ROWS_PER_PAGE = 10;
const AROUND_READINGS = 50; // Incidents that began with it are sought within this many readings of its start.

export async function load({ choice }) {
  const incident = await ask("incident", { id: choice.incident });
  if (!incident) return {};
  const reach = Math.round(AROUND_READINGS * incident.gap_ms);
  const [around, alike] = await Promise.all([
    ask("timeline", { from: incident.start_ms - reach, to: incident.start_ms + reach }),
    ask("named", { id: incident.alike }),
  ]);
  const group = around.incidents.find((each) => each.incident === incident.incident)?.group;
  const together = around.incidents.filter((each) => each.group === group && each.incident !== incident.incident);
  return { incident, together, alike: alike.incidents };
}

export function render({ incident, together, alike }, { overview }) {
  if (!incident) return card("incident-card", "Incident", [], note("The page has no record of that incident."));
  const { key, histories, alike_count } = incident;
  const times = histories
    .flatMap(({ first_ms, last_ms }) => [first_ms[0], last_ms.at(-1)])
    .filter((ms) => ms !== undefined);
  const range = {
    from: Math.min(incident.start_ms, ...times),
    to: Math.max(incident.end_ms ?? overview.present_ts, ...times),
  };
  local.set("zoom", (part) => (location.hash = linkTo({ key, ...part })));
  const muting =
    mayAct() && together.length > 0 && mute([key, ...together.map((each) => each.key)], overview.present_ts);
  return html(
    "div",
    { id: "incident", class: "detail" },
    summaryCard(incident, overview),
    html(
      "div",
      { class: "stack" },
      card(
        "sensors-card",
        "Before and during it",
        html("a", { class: "more", href: linkTo({ key, ...range }) }, "All sensors at that time"),
        html(
          "div",
          { class: "charts" },
          histories.map((history) => charts(history, range, [spanOf(incident)])),
        ),
        note("The band is each point's lowest to highest value, and the dashes are what was expected."),
      ),
    ),
    html(
      "div",
      { class: "stack" },
      together.length > 0 &&
        card(
          "together-card",
          ["Began together with it ", html("small", {}, count(together.length))],
          muting,
          incidentList("together", together, ROWS_PER_PAGE),
        ),
      card(
        "alike-card",
        ["Earlier ones like it ", html("small", {}, count(alike_count))],
        alike_count > alike.length && html("small", {}, `the latest ${alike.length}`),
        alike.length ? incidentList("alike", alike, ROWS_PER_PAGE) : note("No earlier incident began like this one."),
      ),
      incident.actions.length > 0 && card("actions-card", "What people have done", [], actionLog(incident.actions)),
    ),
  );
}

function summaryCard(incident, overview) {
  const { key, start_ms, end_ms, actions } = incident;
  const isLabelled = actions.find(({ action }) => action.endsWith("label"))?.action === "label";
  return card(
    "incident-card",
    [machineLink(key), ": ", label(kindOf(incident))],
    html("span", { id: "status", class: `pill ${isOpen(incident) ? "alarm" : ""}` }, endingOf(incident)),
    html("p", { class: "summary name" }, summaryOf(incident)),
    figures({
      Began: time(start_ms),
      Ended: !isOpen(incident) && time(end_ms),
      [isOpen(incident) ? "So far" : "Lasted"]: duration(
        (end_ms ?? Math.max(overview.present_ts, start_ms)) - start_ms,
      ),
      Severity: hasSeverity(incident) && novelty(incident.severity),
      "Acknowledged by": incident.acknowledged_by !== null && label(incident.acknowledged_by),
      Id: html("code", {}, incident.incident),
    }),
    toolbar(
      acknowledge(incident),
      hasSeverity(incident) && [labelAsFault(incident), markAsNormal(incident)],
      isLabelled && takeLabelBack(incident),
      isOpen(incident) && accept(key),
      mute([key], overview.present_ts),
    ),
  );
}

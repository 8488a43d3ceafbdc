// This view shows one machine: its sensors, modes and incidents over the range, and its present state.

import { accept, actionLog, mute, toolbar, unmute } from "./actions.js";
import { charts, timeScale } from "./chart.js";
import { html } from "./dom.js";
import { count, machineName, measure, novelty, time } from "./format.js";
import { downloadButton, hoursTable } from "./hours.js";
import { incidentList, orderPicker, spanOf } from "./incidents.js";
import { mapCard } from "./map_card.js";
import { label } from "./marks.js";
import { modeLink, modeName } from "./modes.js";
import { card, figures, local, note, paged, reload, select, set, table } from "./parts.js";
import { ask, report } from "./source.js";
import { activeMutes, statusPill } from "./status.js";
import { strip } from "./strip.js";

const [CHARTS_PER_PAGE, INCIDENTS_PER_PAGE, VALUES_PER_PAGE] = [6, 10, 20];

/** Return the sensors to chart and their pager. The sensors that an open incident blames come first. */
function chartedSensors({ open, sensor_names }) {
  if (local.get("sensor")) return [[local.get("sensor")], false];
  const blamed = open.flatMap(({ reasons }) => reasons.map(({ sensor }) => sensor));
  return paged("sensors", [...new Set([...blamed, ...sensor_names])], CHARTS_PER_PAGE, reload);
}

export async function load({ choice: { key }, range }) {
  const machine = await ask("latest", { key });
  if (!machine) return { key };
  const [history, timeline, hours, plane] = await Promise.all([
    ask("history", { key, sensor: chartedSensors(machine)[0], from: range.from, to: range.asked.to ?? range.to }),
    ask("timeline", { key, ...range.asked }),
    ask("hours", { key, ...range.asked }),
    ask("plane", { map: machine.map, ...range.asked }),
  ]);
  return { key, machine, history, incidents: timeline.incidents, hours, plane };
}

export function render({ key, machine, history, incidents, hours, plane }, context) {
  if (!machine) return card("machine-card", label(machineName(key)), [], note("No reading has had this key."));
  const { range } = context;
  const failures = (report?.failures ?? [])
    .filter((each) => each.key === key)
    .map((each) => ({ ...each, kind: "failure" }));
  const spans = [...incidents.map(spanOf), ...failures];
  const sensors = [["", "All sensors"], ...machine.sensor_names.map((name) => [name, name])];
  const trail = history.re.map((re, place) => ({ re, im: history.im[place] }));
  return html(
    "div",
    { id: "machine", class: "detail" },
    summaryCard(machine, context.overview),
    html(
      "div",
      { class: "stack" },
      card(
        "sensors-card",
        "Sensors and modes",
        select("sensor", "Sensor", sensors, local.get("sensor") ?? "", (name) => set("sensor", name, reload)),
        html("div", { class: "charts" }, strip(history.modes, timeScale(range), spans), charts(history, range, spans)),
        chartedSensors(machine)[1],
        note(
          "The band is each point's lowest to highest value, and the dashes are what was expected. Incidents are red",
          failures.length > 0 && " and known failures violet",
          ". Drag to zoom.",
        ),
      ),
    ),
    html(
      "div",
      { class: "stack" },
      card(
        "incidents-card",
        "Incidents",
        orderPicker("incidents"),
        incidents.length
          ? incidentList("incidents", incidents, INCIDENTS_PER_PAGE)
          : note("It had none in this range."),
      ),
      card("hours-card", "Time in each mode", downloadButton(hours, range), hoursTable(hours, range, modeName)),
      valuesCard(machine),
      mapCard(plane, context, { trail, chosen: key }),
      machine.actions.length > 0 && card("actions-card", "What people have done", [], actionLog(machine.actions)),
    ),
  );
}

function summaryCard(machine, overview) {
  const { key, mutes, open, status } = machine;
  const active = activeMutes(machine);
  const muteBanner = (each) => {
    const start = active.includes(each) ? "is muted" : `will be muted from ${time(each.from_ms)}`;
    return html(
      "p",
      { class: "banner" },
      label(each.sensor ?? "This machine"),
      ` ${start} until ${time(each.until_ms)}. Meanwhile a fault raises no alarm.`,
    );
  };
  return card(
    "machine-card",
    label(machineName(key)),
    html("span", { id: "status", class: "row" }, statusPill(machine, overview)),
    mutes.map(muteBanner),
    figures({
      Mode: modeLink(machine.map, machine.mode),
      Novelty: status !== "warming" && !active.length && novelty(machine.novelty),
      "Last reading": time(machine.last_ts),
      Readings: count(machine.seen),
    }),
    !machine.is_gone &&
      toolbar(
        open.length > 0 && accept(key),
        mute([key], Math.max(machine.last_ts, overview.present_ts), machine.sensor_names),
        mutes.length > 0 && unmute(key),
      ),
  );
}

function valuesCard({ sensors, last_ts }) {
  const [shown, pager] = paged("values", sensors, VALUES_PER_PAGE);
  const row = ({ sensor, is_rate, value, usual }) => {
    const step = usual === null ? 0 : value - usual;
    return [label(is_rate ? `${sensor}, as a rate` : sensor), measure(value, step), measure(usual, step)];
  };
  return card(
    "values-card",
    "Last values",
    html("small", {}, time(last_ts)),
    table(["Sensor", "Value", "Expected"], shown.map(row)),
    pager,
  );
}

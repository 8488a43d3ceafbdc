// This view, the Modes tab, shows the fleet's time in each mode, and each machine's timeline.

import { timeAxis, timeScale } from "./chart.js";
import { html, svg } from "./dom.js";
import { downloadButton, hoursTable } from "./hours.js";
import { spanOf } from "./incidents.js";
import { machineLink, matchingSearch, searchField } from "./machines.js";
import { card, note, paged, reload } from "./parts.js";
import { ask, report } from "./source.js";
import { strip } from "./strip.js";

const TIMELINES_PER_PAGE = 12;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

export const refreshMs = 10_000;

function shownMachines({ machines }) {
  const sorted = [...machines].sort((one, other) => byName(one.key ?? "", other.key ?? ""));
  return paged("timelines", matchingSearch(sorted), TIMELINES_PER_PAGE, reload);
}

export async function load({ fleet, range }) {
  const keys = shownMachines(fleet)[0].map(({ key }) => key);
  const [hours, timeline, ...histories] = await Promise.all([
    ask("hours", range.asked),
    keys.length ? ask("timeline", { key: keys, ...range.asked }) : { incidents: [] },
    ...keys.map((key) => ask("history", { key, from: range.from, to: range.to })),
  ]);
  return { hours, keys, histories, incidents: timeline.incidents, range };
}

export function render({ hours, keys, histories, incidents, range }, { fleet }) {
  const scale = timeScale(range, 0, 0);
  const spans = [
    ...incidents.map((each) => ({ ...spanOf(each), key: each.key })),
    ...(report?.failures ?? []).map((each) => ({ ...each, kind: "failure" })),
  ];
  const timeline = (key, place) =>
    html(
      "figure",
      {},
      html("figcaption", {}, machineLink(key)),
      strip(
        histories[place].modes,
        scale,
        spans.filter((each) => each.key === key),
      ),
    );
  return html(
    "div",
    { id: "hours", class: "detail" },
    html(
      "div",
      { class: "stack" },
      card(
        "timelines-card",
        "Each machine's modes",
        [],
        searchField(reload),
        html(
          "div",
          { class: "charts" },
          keys.map(timeline),
          svg("svg", { class: "strip", height: 22, "aria-hidden": true }, timeAxis(scale, 16)),
        ),
        shownMachines(fleet)[1],
        note("Incidents are marked in red below each line", report?.score && ", and known failures in violet", "."),
      ),
    ),
    html(
      "div",
      { class: "stack" },
      card("hours-card", "The fleet's time in each mode", downloadButton(hours, range), hoursTable(hours, range)),
    ),
  );
}

// This view lists the fleet's incidents in the range.

import { html } from "./dom.js";
import { count } from "./format.js";
import { incidentList, orderPicker } from "./incidents.js";
import { matchingSearch, searchField } from "./machines.js";
import { button, card, local, note, set } from "./parts.js";
import { ask } from "./source.js";

const INCIDENTS_PER_PAGE = 25;

export const load = ({ range }) => ask("timeline", range.asked);

export function render({ incidents, count: total }) {
  const isGrouped = local.get("grouped") ?? true;
  const grouping = button("Group those that began together", () => set("grouped", !isGrouped), {
    id: "grouped",
    "aria-pressed": `${isGrouped}`,
  });
  const shown = matchingSearch(incidents);
  return card(
    "incidents-card",
    ["Incidents ", html("small", {}, count(total))],
    [grouping, orderPicker("incidents")],
    searchField(),
    total > incidents.length &&
      note(`These are the latest ${count(incidents.length)}. Choose a shorter range to see the others.`),
    shown.length
      ? incidentList("incidents", shown, INCIDENTS_PER_PAGE, isGrouped)
      : note("There were none in this range."),
    note("Open incidents come first. Severity is the highest novelty during the incident, where 1 is the alarm level."),
  );
}

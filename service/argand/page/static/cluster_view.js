// This view shows one cluster: every sensor's centre and spread, and the machines that are in that mode.

import { actionLog, mayAct, mute, nameCluster, toolbar } from "./actions.js";
import { html } from "./dom.js";
import { count, measure, time } from "./format.js";
import { machineList, matchingSearch, searchField } from "./machines.js";
import { mapCard, traitsOf } from "./map_card.js";
import { label } from "./marks.js";
import { givenName, modeNameInFleet, modeTag } from "./modes.js";
import { card, figures, note, paged, table } from "./parts.js";
import { ask } from "./source.js";

const SENSORS_PER_PAGE = 40;

export const load = ({ choice, range }) => ask("plane", { map: choice.map, ...range.asked });

export function render(plane, context) {
  const { choice, fleet, overview } = context;
  const { map = plane?.map, cluster: id } = choice;
  const title = modeTag(map, id, modeNameInFleet(map, id));
  const cluster = plane?.clusters.find((each) => each.id === id);
  if (!cluster)
    return card("cluster-card", title, [], note("The map has no such cluster now. It may have merged into another."));
  const members = fleet.machines.filter((each) => each.map === map && each.mode === id);
  const sensors = [...new Set([...cluster.set_apart_by.map(({ sensor }) => sensor), ...cluster.sensors])];
  const [shown, pager] = paged("sensors", sensors, SENSORS_PER_PAGE);
  const row = (sensor) => [
    label(sensor),
    measure(cluster.centre[sensor], cluster.spread[sensor]),
    measure(cluster.spread[sensor]),
  ];
  const [listed, actions] = [matchingSearch(members), plane.actions.filter((each) => each.cluster === id)];
  return html(
    "div",
    { id: "cluster", class: "detail" },
    card(
      "cluster-card",
      title,
      [],
      html("p", { class: "summary" }, traitsOf(cluster)),
      figures({ "Machines in this mode": count(members.length), "Last reading": time(cluster.last_seen_ts) }),
      toolbar(nameCluster(map, id, givenName(map, id))),
    ),
    html(
      "div",
      { class: "stack" },
      mapCard(plane, context),
      card("profile-card", "Sensors", [], table(["Sensor", "Centre", "Spread"], shown.map(row)), pager),
    ),
    html(
      "div",
      { class: "stack" },
      members.length > 0 &&
        card(
          "machines-card",
          "Machines",
          mayAct() &&
            listed.length > 0 &&
            mute(
              listed.map(({ key }) => key),
              overview.present_ts,
            ),
          searchField(),
          machineList(listed, overview),
        ),
      actions.length > 0 && card("actions-card", "What people have done", [], actionLog(actions)),
    ),
  );
}

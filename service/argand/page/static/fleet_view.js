// This is the first view: what is in alarm, every machine, and the map.

import { mayAct, mute } from "./actions.js";
import { html } from "./dom.js";
import { count, machineName, plural, time } from "./format.js";
import { incidentList, isOpen } from "./incidents.js";
import { machineList, matchingSearch, searchField } from "./machines.js";
import { clusterLink, mapCard } from "./map_card.js";
import { label } from "./marks.js";
import { linkTo } from "./choice.js";
import { card, linkList, note, paged, table } from "./parts.js";
import { ask, report } from "./source.js";
import { isWatching } from "./status.js";

const ALARMS_PER_PAGE = 8;
const FAILURES_PER_PAGE = 20;
const AFTER_ALL = 1e15; // A range from this time on has only the open incidents.

export async function load({ choice, range }) {
  const [timeline, plane] = await Promise.all([
    ask("timeline", { from: AFTER_ALL }),
    ask("plane", { map: choice.map, ...range.asked }),
  ]);
  return { open: timeline.incidents.filter(isOpen), plane };
}

export function render({ open, plane }, context) {
  const { overview, fleet } = context;
  const machines = matchingSearch(fleet.machines);
  const clusters = plane?.clusters.map((cluster) => clusterLink(cluster, fleet.machines)) ?? [];
  const muting =
    mayAct() &&
    machines.length > 0 &&
    mute(
      machines.map(({ key }) => key),
      overview.present_ts,
    );
  return html(
    "div",
    { id: "fleet", class: "columns" },
    html(
      "div",
      { class: "stack" },
      report && reportCard(overview),
      report?.score && failuresCard(),
      alarmsCard(open, overview),
      card(
        "machines-card",
        ["Machines ", html("small", {}, count(fleet.machines.length))],
        muting,
        searchField(),
        machineList(machines, overview),
      ),
    ),
    html(
      "div",
      { class: "stack" },
      mapCard(plane, context, { canSwitch: true }),
      clusters.length > 0 &&
        card(
          "clusters-card",
          "Clusters",
          html("small", {}, "and the sensors that set them apart"),
          linkList("clusters", clusters),
        ),
    ),
  );
}

function alarmsCard(open, overview) {
  const isWarming = overview.machines.warming === overview.machines.total;
  const unjudged = report
    ? "Every machine was still learning what is usual at the end, so this says nothing of their health."
    : "Every machine is still learning what is usual, so no alarm opens yet.";
  const calm = isWarming ? unjudged : "No open alarms.";
  const text = isWatching(overview) ? calm : "Whether anything is wrong now is not known.";
  const all = html("a", { href: linkTo({ view: "incidents" }), class: "more" }, "All incidents");
  const title = [
    report ? "Open at the end " : "Open alarms ",
    open.length > 0 && html("small", {}, count(open.length)),
  ];
  const contents = open.length ? incidentList("alarms", open, ALARMS_PER_PAGE, true) : note(text);
  return card("alarms-card", title, all, contents);
}

/** Return the card with all that `argand map` printed about the file. The warnings come first. */
function reportCard({ strays }) {
  const notes = [
    ...report.notes,
    strays > 0 && `Warning: ${plural(strays, "reading")} had times far from the rest, outside “All history”.`,
  ].filter(Boolean);
  const isWarning = (text) => /^Warning|cannot be read|without guessing/.test(text);
  const items = (texts, kind) => texts.map((text) => html("li", { class: `name ${kind}` }, text));
  return card(
    "report-card",
    "How the file was read",
    [],
    html(
      "ul",
      { class: "notes" },
      items(notes.filter(isWarning), "alarm"),
      items(
        notes.filter((text) => !isWarning(text)),
        "",
      ),
    ),
  );
}

function failuresCard() {
  const [shown, pager] = paged("failures", report.failures, FAILURES_PER_PAGE);
  const outcome = ({ incident, verdict }) =>
    incident === null
      ? html("b", { class: "alarm" }, "Missed")
      : html("a", { href: linkTo({ incident }) }, `Caught ${verdict}`);
  const rows = shown.map((each) => [
    [label(each.label, "b"), " on ", label(machineName(each.key))],
    time(each.start),
    outcome(each),
  ]);
  return card(
    "failures-card",
    "Known failures",
    [],
    report.score.lines.map((line) => note(line)),
    table(["Failure", "Began", "Outcome"], rows),
    pager,
  );
}

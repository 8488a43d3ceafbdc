// The panel of what is chosen: a cluster, or a machine with perhaps one of its incidents above it.

import { incidentRow } from "./alarms.js";
import { linkTo } from "./choice.js";
import { clusterTable } from "./clusters.js";
import { acceptCommand, muteCommand, nameCommand } from "./commands.js";
import { byId, html, show } from "./dom.js";
import { clusterName, machineName, plural } from "./format.js";
import { endingOf, incidentCharts, isOpen, kindOf, whenOf } from "./incident.js";
import { machineDetail } from "./machine.js";
import { empty, label, mark } from "./marks.js";

const STATUSES = { ok: "OK", warming: "Warming up", alarm: "Alarm" };

const heading = (...parts) => html("h2", {}, ...parts, html("a", { class: "action", href: linkTo({}) }, "Close"));
const detail = (...parts) => html("div", { class: "detail" }, ...parts);

export function showPanel(chosen, answers) {
  const { key, incident } = chosen;
  const options = answers.overview.ctl_options;
  show(byId("incident"), incident !== undefined && incidentPanel(answers.incident, options));
  show(byId("cluster"), chosen.cluster !== undefined && clusterPanel(answers, options));
  show(byId("machine"), key !== undefined && machinePanel(key, answers, options));
  byId("nothing").hidden = [key, incident, chosen.cluster].some((each) => each !== undefined);
}

function incidentPanel(incident, options) {
  if (!incident) return [heading("Incident"), empty("This replica has no record of that incident.")];
  return [
    heading(
      kindOf(incident),
      html("small", { class: `pill ${isOpen(incident) ? "alarm" : "ok"}` }, endingOf(incident)),
    ),
    detail(
      html("p", {}, label(machineName(incident.key), "b"), " ", html("small", {}, whenOf(incident))),
      html("p", { class: "name" }, incident.summary),
      incidentCharts(incident),
      isOpen(incident) && [acceptCommand(incident.key, options), muteCommand(incident.key, options)],
    ),
  ];
}

function clusterPanel({ cluster, machines, plane }, options) {
  if (!cluster) return [heading("Cluster"), empty("This replica has no such cluster. It may have merged or retired.")];
  return [
    heading(mark(cluster.id), label(clusterName(cluster))),
    detail(
      html(
        "p",
        { class: "muted" },
        `The list of machines now shows the ${plural(machines.matches, "machine")} in this mode.`,
      ),
      nameCommand(cluster, plane.key ?? machines.machines[0]?.key, options),
      clusterTable(cluster),
    ),
  ];
}

function machinePanel(key, { machine, past, incident, overview }, options) {
  const name = label(machineName(key));
  const open = machine?.open ?? overview.alarms.open; // those of a lost shard outlast their machines
  const alerts = [...open, ...past.closed].filter((alert) => alert.key === key);
  const incidents = alerts.length ? [html("h3", {}, "Its latest incidents"), ...alerts.map(incidentRow)] : [];
  if (!machine) return [heading(name), empty("This replica has no machine with that key."), ...incidents];
  const commands = [machine.status === "alarm" && acceptCommand(key, options), muteCommand(key, options)];
  const areCommandsAbove = incident && isOpen(incident);
  return [
    heading(name, html("small", { class: `pill ${machine.status}` }, STATUSES[machine.status])),
    detail(machineDetail(machine), !areCommandsAbove && commands),
    ...incidents,
  ];
}

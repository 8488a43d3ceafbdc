// The list of machines, worst first.

import { linkTo } from "./choice.js";
import { byId, html, setText } from "./dom.js";
import { clusterName, count, machineName, novelty } from "./format.js";
import { steadyList } from "./list.js";
import { gauge, label, mark } from "./marks.js";

const showRows = steadyList(byId("machines"));

/** With a `cluster`, they are those that are in it. */
export function showMachines({ matches, machines }, total, { key, cluster, search }) {
  const counted = cluster ? `${count(matches)} in ${clusterName(cluster)}` : `${count(total)}, worst first`;
  setText("machine-count", total ? counted : "");
  const rows = machines.map((machine) => row(machine, machine.key === key));
  showRows(rows, `${cluster?.id} ${search}`);
  setText("machines-note", note(total, matches, machines.length));
}

function note(total, matches, listed) {
  if (!matches) return total ? "No machine matches." : "No machines yet.";
  return matches > listed ? `${count(matches - listed)} more. Search to find one.` : "";
}

function row(machine, isChosen) {
  const { key, status } = machine;
  const value = status === "warming" ? null : machine.novelty; // it means little until the usual is known
  const figure = html("span", { class: "end", title: "Novelty" }, novelty(value));
  return html(
    "a",
    { class: "machine", href: linkTo({ key }), "aria-current": isChosen },
    html("span", { class: "row" }, label(machineName(key)), figure),
    html("span", { class: "row muted" }, doing(machine), gauge(value, status === "alarm")),
  );
}

function doing({ status, mode }) {
  if (status === "alarm") return html("b", { class: "alarm" }, "✕ Alarm");
  if (status === "warming") return "Warming up";
  return mode ? [mark(mode.id), label(clusterName(mode))] : "OK";
}

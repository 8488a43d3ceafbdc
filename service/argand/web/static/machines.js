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
  showRows(machines.map((machine) => row(machine, machine.key === key)), `${cluster?.id} ${search}`);
  const rest = matches > machines.length ? `${count(matches - machines.length)} more. Search to find one.` : "";
  setText("machines-note", matches ? rest : total ? "No machine matches." : "No machines yet.");
}

function row({ key, status, mode, novelty: measured }, isChosen) {
  const value = status === "warming" ? null : measured; // it means little until the usual is known
  const isAlarm = status === "alarm";
  const doing = isAlarm
    ? [html("b", { class: "alarm" }, "✕ Alarm")]
    : status === "warming"
      ? ["Warming up"]
      : mode
        ? [mark(mode.id), label(clusterName(mode))]
        : ["OK"];
  return html(
    "a",
    { class: "machine", href: linkTo({ key }), "aria-current": isChosen },
    html("span", { class: "row" }, label(machineName(key)), html("span", { class: "end", title: "Novelty" }, novelty(value))),
    html("span", { class: "row muted" }, doing, gauge(value, isAlarm)),
  );
}

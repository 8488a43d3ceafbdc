// The list of machines, worst first.

import { byId, html, setText, show } from "./dom.js";
import { clusterName, count, machineName, novelty } from "./format.js";
import { empty, gauge, label, mark } from "./marks.js";

let places = new Map();

export function showMachines({ matches, machines }, total, chosen) {
  const list = byId("machines");
  // Rows hold still while someone is aiming at one.
  if ((matchMedia("(hover: hover)").matches && list.matches(":hover")) || list.querySelector(":focus-visible")) {
    const place = ({ key }) => places.get(key) ?? places.size;
    machines = machines.toSorted((a, b) => place(a) - place(b));
  }
  places = new Map(machines.map(({ key }, place) => [key, place]));
  setText("machine-count", total ? `${count(total)}, worst first` : "");
  show(
    list,
    machines.map((machine) => row(machine, machine.key === chosen)),
    !matches && empty(total ? "No machine matches." : "No machines yet."),
    matches > machines.length && empty(`${count(matches - machines.length)} more. Search to find one.`),
  );
}

function row({ key, status, cluster, novelty: measured }, isChosen) {
  const value = status === "warming" ? null : measured; // it means little until the usual is known
  const isAlarm = status === "alarm";
  const doing = isAlarm
    ? [html("b", { class: "alarm" }, "✕ Alarm")]
    : status === "warming"
      ? ["Warming up"]
      : cluster
        ? [mark(cluster.id), label(clusterName(cluster))]
        : ["OK"];
  return html(
    "button",
    { class: "machine", "data-key": JSON.stringify(key), "aria-pressed": isChosen },
    html("span", { class: "row" }, label(machineName(key)), html("span", { class: "end", title: "Novelty" }, novelty(value))),
    html("span", { class: "row muted" }, doing, gauge(value, isAlarm)),
  );
}

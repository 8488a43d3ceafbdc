// This module describes incidents in words, and lists them.

import { linkTo } from "./choice.js";
import { html } from "./dom.js";
import { duration, machineName, novelty, plural, time } from "./format.js";
import { label } from "./marks.js";
import { linkList, local, paged, select, set } from "./parts.js";
import { report } from "./source.js";

const KINDS = { unusual: "Unusual values", stuck: "A stuck sensor", missing: "Missing sensors", silent: "Silence" };
const RESOLUTIONS = {
  recovered: "Recovered",
  new_mode: "A new mode",
  persisted: "Never recovered",
  accepted: "Accepted as normal",
  muted: "Muted",
  reset: "Reset",
};
const lengthOf = ({ start_ms, end_ms }) => (end_ms ?? Number.MAX_SAFE_INTEGER) - start_ms;
const ORDERS = {
  newest: ["Newest first", ({ start_ms }) => start_ms],
  severity: ["Most severe first", (each) => (hasSeverity(each) ? each.severity : 0)],
  length: ["Longest first", lengthOf],
};
const falsePages = new Set(report?.score?.false_pages);

export const isOpen = ({ end_ms }) => end_ms === null;
export const hasSeverity = ({ kind }) => kind === "unusual" || kind === "stuck";
export const kindOf = ({ kind, label: name }) => name ?? KINDS[kind];
export const endingOf = (each) => (isOpen(each) ? "Open" : (RESOLUTIONS[each.resolution] ?? "Closed"));
export const spanOf = ({ start_ms, end_ms }) => ({ start: start_ms, end: end_ms, kind: "incident" });

/** Return an incident's summary. That of a silence has a time in UTC, so it is rewritten in the page's zone. */
export const summaryOf = (each) =>
  each.kind === "silent" && each.resolution !== "recovered" ? `no reading since ${time(each.start_ms)}` : each.summary;

function whenOf(each) {
  return isOpen(each) ? `since ${time(each.start_ms)}` : `${time(each.start_ms)}, for ${duration(lengthOf(each))}`;
}

function incidentLink(each, more = "") {
  const remarks = [
    whenOf(each),
    each.acknowledged_by !== null && `acknowledged by ${each.acknowledged_by}`,
    falsePages.has(each.incident) && "no known failure",
  ];
  return html(
    "a",
    { class: `incident${isOpen(each) ? " open" : ""}`, href: linkTo({ incident: each.incident }) },
    html(
      "span",
      { class: "row wrap" },
      label(machineName(each.key), "b"),
      more && html("span", { class: "pill" }, more),
      label(kindOf(each)),
      html(
        "span",
        { class: "end" },
        hasSeverity(each) && html("small", {}, `severity ${novelty(each.severity)} · `),
        endingOf(each),
      ),
    ),
    html("span", { class: "name" }, summaryOf(each)),
    label(remarks.filter(Boolean).join(" · "), "small"),
  );
}

export const orderPicker = (name) =>
  select(
    `${name}-order`,
    "Order",
    Object.entries(ORDERS).map(([order, [title]]) => [order, title]),
    local.get(`${name} order`) ?? "newest",
    (order) => {
      local.delete(`${name} page`);
      set(`${name} order`, order);
    },
  );

function inOrder(order) {
  const [, rank] = ORDERS[order];
  return (one, other) => isOpen(other) - isOpen(one) || rank(other) - rank(one);
}

/**
 * Return a page of incidents, the open ones first. With `isGrouped`, the most severe stands for all that began with it.
 */
export function incidentList(name, incidents, size, isGrouped = false) {
  const groups = new Map();
  for (const each of [...incidents].sort(inOrder(local.get(`${name} order`) ?? "newest"))) {
    const group = isGrouped ? each.group : each.incident;
    groups.set(group, groups.get(group) ?? []);
    groups.get(group).push(each);
  }
  const [shown, pager] = paged(name, [...groups.values()], size);
  const links = shown.map((group) => {
    const [worst, ...others] = group.sort(inOrder("severity"));
    return incidentLink(worst, others.length > 0 && `with ${plural(others.length, "other machine")}`);
  });
  return [linkList(name, links), pager];
}

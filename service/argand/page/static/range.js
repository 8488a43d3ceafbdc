// This module has the tabs, and the controls for the range of time that every view shares.

import { chooseRange, linkTo } from "./choice.js";
import { html } from "./dom.js";
import { isTimed, timeField, timeIn, zoneName } from "./format.js";
import { button, select } from "./parts.js";

const HOUR_MS = 36e5;
const LATEST = [
  [HOUR_MS / 6, "10 minutes"],
  [HOUR_MS, "hour"],
  [24 * HOUR_MS, "24 hours"],
  [7 * 24 * HOUR_MS, "7 days"],
  [30 * 24 * HOUR_MS, "30 days"],
  [365 * 24 * HOUR_MS, "year"],
];
const TABS = { fleet: "Fleet", incidents: "Incidents", hours: "Modes", compare: "Compare" };

/**
 * Return the range to draw, and as `asked` the one to request. "Last hour" ends at the fleet's present, or at the
 * chosen machine's last reading if that is later.
 */
export function rangeOf({ key, from, to, last }, { first_ts, last_ts, present_ts }, machines = []) {
  const now = Math.max(present_ts, machines.find((each) => each.key === key)?.last_ts ?? -Infinity);
  const step = Math.ceil(last / 100); // The start is rounded, so that the server can reuse its answer.
  const asked = last ? { from: Math.floor((now - last) / step) * step } : { from, to };
  return {
    asked,
    isWhole: !last && from === undefined && to === undefined,
    from: asked.from ?? first_ts ?? 0,
    to: asked.to ?? (last ? now : last_ts) ?? 0,
  };
}

export function controls(choice, tab, range, hasHistory) {
  const tabs = Object.entries(TABS).map(([view, title]) =>
    html("a", { href: linkTo(view === "fleet" ? {} : { view }), "aria-current": view === tab && "page" }, title),
  );
  return [html("nav", { "aria-label": "Views" }, tabs), hasHistory && picker(choice, range)];
}

function picker(choice, { from, to, isWhole }) {
  const length = Math.max(to - from, 1);
  const move = (text, title, before, after) => {
    const onclick = () => chooseRange({ from: Math.floor(from + before * length), to: Math.ceil(to + after * length) });
    return button(text, onclick, { "aria-label": title, title });
  };
  const onsubmit = (event, form) => {
    event.preventDefault();
    const ends = ["from", "to"].map((name) => timeIn(form.elements[name].value));
    chooseRange({ from: Math.min(...ends), to: Math.max(...ends) });
  };
  const isListed = isWhole || LATEST.some(([ms]) => ms === choice.last);
  const options = [["", "All history"], ...(isTimed ? LATEST : []).map(([ms, name]) => [`${ms}`, `Last ${name}`])];
  const value = isListed ? `${choice.last ?? ""}` : "own";
  return html(
    "div",
    { id: "range", role: "group", "aria-label": "Range" },
    select("preset", "Range", isListed ? options : [...options, ["own", "Chosen range"]], value, (last) =>
      chooseRange({ last: Number(last) || undefined }),
    ),
    html(
      "form",
      { onsubmit },
      html("input", { name: "from", "aria-label": "From", required: "", ...timeField(from) }),
      html("input", { name: "to", "aria-label": "To", required: "", ...timeField(to) }),
      html("button", {}, "Show"),
    ),
    move("←", "Earlier", -0.5, -0.5),
    move("+", "Zoom in", 0.25, -0.25),
    move("−", "Zoom out", -0.5, 0.5),
    move("→", "Later", 0.5, 0.5),
    html("small", {}, isTimed ? zoneName : "lines of the file"),
  );
}

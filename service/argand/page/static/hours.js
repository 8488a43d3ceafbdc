// This module shows the time spent in each mode, and saves it for a spreadsheet.

import { html } from "./dom.js";
import { duration, isTimed, measure, percent } from "./format.js";
import { modeLink, modeName, modeNameInFleet } from "./modes.js";
import { button, note, paged, table } from "./parts.js";

const HOUR_MS = 36e5;
const MODES_PER_PAGE = 20;
const inUnits = (ms) => (isTimed ? ms / HOUR_MS : ms);

export function hoursTable({ modes, resolution_ms }, range, nameOf = modeNameInFleet) {
  const sums = new Map();
  for (const { map, mode, ms } of modes) {
    const name = mode === null ? "" : `${map} ${mode}`;
    sums.set(name, { map, mode, ms: ms + (sums.get(name)?.ms ?? 0) });
  }
  if (!sums.size) return note("No time was spent in any mode in this range.");
  const total = modes.reduce((sum, { ms }) => sum + ms, 0);
  const [shown, pager] = paged(
    "hours",
    [...sums.values()].sort((one, other) => other.ms - one.ms),
    MODES_PER_PAGE,
  );
  const rows = shown.map(({ map, mode, ms }) => [
    modeLink(map, mode, nameOf(map, mode)),
    isTimed && ms < HOUR_MS ? duration(ms) : `${measure(inUnits(ms), 0.1)}${isTimed ? " hours" : ""}`,
    percent(ms / total),
  ]);
  const isRough = !range.isWhole && resolution_ms > (range.to - range.from) / 100;
  return [
    table(["Mode", isTimed ? "Time" : "Readings", "Share"], rows),
    pager,
    note(
      "The warm-up has no mode, and an outage is not counted: a gap of over 10 minutes and 100 times the usual one. " +
        "A shorter gap counts for the reading that ends it.",
      isRough && ` The ends of this range are known to within ${duration(resolution_ms)}.`,
    ),
  ];
}

/** Quote a CSV cell. A spreadsheet would run one that begins like a formula, so that gets an apostrophe in front. */
const cell = (text) => `"${(/^\s*[=+\-@]|^[\t\r]/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;

export function downloadButton({ modes }, { from, to }) {
  const save = () => {
    const ends = [from, to].map((ms) => (isTimed ? new Date(ms).toISOString() : ms));
    const lines = modes.map(({ key, map, mode, ms }) => [
      cell(key ?? ""),
      map,
      mode ?? "",
      cell(modeName(map, mode)),
      ...ends,
      +inUnits(ms).toFixed(6),
    ]);
    const text = [["key", "map", "mode", "name", "from", "to", isTimed ? "hours" : "readings"], ...lines].map(
      (line) => `${line.join(",")}\r\n`,
    );
    const href = URL.createObjectURL(new Blob(["\ufeff", ...text], { type: "text/csv" }));
    html("a", { href, download: "hours-in-modes.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return button("Download", save, { id: "download" });
}

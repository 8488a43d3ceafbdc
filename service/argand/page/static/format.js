// This module formats numbers, times and names.

import { report } from "./source.js";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const MAX_DIGITS = 12;
const LONGEST_NAME = 160;
const UNITS = Object.entries({ day: 864e5, hour: 36e5, minute: 6e4, second: 1e3 });

export const count = (value) => (value == null ? "–" : whole.format(value));
export const plural = (value, noun) => `${count(value)} ${noun}${Math.round(value) === 1 ? "" : "s"}`;
export const novelty = (value) => (value == null || value >= 100 ? measure(value) : value.toFixed(2));
export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
export const machineName = (key) => (key === null ? "(no key)" : key || "(empty key)");

/** Cut the middle out of a long name, since names mostly differ at one end or the other. */
export function shortened(name, most = LONGEST_NAME) {
  const letters = [...name];
  if (letters.length <= most) return name;
  return [...letters.slice(0, most / 2), "…", ...letters.slice(1 - most / 2)].join("");
}

/** Format a number with three significant digits, or as many more as it takes to show a difference of `step`. */
export function measure(value, step = 0) {
  if (value == null) return "–";
  const size = Math.abs(value);
  const power = (number) => Math.floor(Math.log10(number));
  const forStep = size && step ? power(size) - power(Math.abs(step)) + 1 : 0;
  const beforePoint = size < 1e7 ? Math.ceil(Math.log10(size)) : 0;
  const digits = Math.min(Math.max(3, forStep, beforePoint), MAX_DIGITS);
  if (size >= 1e7 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  return value.toLocaleString("en", { maximumSignificantDigits: digits });
}

/** The page uses the browser's time zone. A report uses UTC, as do the times of a file that give no zone. */
export const zone = report ? "UTC" : undefined;
/** Where a file has no times, its line numbers stand for them. */
export const isTimed = report?.is_timed ?? true;

const dayAndTime = new Intl.DateTimeFormat(undefined, { timeZone: zone, dateStyle: "medium", timeStyle: "medium" });
export const zoneName = dayAndTime.resolvedOptions().timeZone;

export function time(ms) {
  if (ms == null || Number.isNaN(new Date(ms).getTime())) return "–";
  return isTimed ? dayAndTime.format(ms) : `line ${count(ms)}`;
}

export function duration(ms) {
  if (!isTimed) return plural(ms, "line");
  const [unit, size] = UNITS.find(([, size]) => ms >= 2 * size) ?? UNITS.at(-1);
  return ms < 1000 ? `${count(Math.max(ms, 0))} ms` : plural(ms / size, unit);
}

/** Return the attributes of a field in which a time can be entered. */
export function timeField(ms) {
  if (!isTimed) return { type: "number", value: ms ?? "" };
  const date = new Date(ms - (zone ? 0 : new Date(ms).getTimezoneOffset() * UNITS[2][1]));
  return {
    type: "datetime-local",
    step: 1,
    value: ms == null || Number.isNaN(+date) ? "" : date.toISOString().slice(0, 19),
  };
}

/** Return the time that was entered in a `timeField`. */
export const timeIn = (text) => (isTimed ? new Date(zone ? `${text}Z` : text).getTime() : Number(text));

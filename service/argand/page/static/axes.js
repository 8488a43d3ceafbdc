// This module chooses round numbers and round times for the ticks of an axis.

import { isTimed, measure, zone } from "./format.js";

const [SECOND, MINUTE, HOUR, DAY] = [1e3, 6e4, 36e5, 864e5];
const TIME_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14].map((count) => count * DAY),
];

/** Return the smallest step of at least `least` that is 1, 2 or 5 times a power of ten. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

export function multiples(step, from, to, offset = 0) {
  const first = Math.ceil((from - offset) / step);
  const length = Math.floor((to - offset) / step) - first + 1;
  return Array.from({ length }, (_, n) => Number(((first + n) * step + offset).toPrecision(15)));
}

/** Return about `most` ticks or fewer, each as a value and its label. */
export function numberTicks(from, to, most, least = 0) {
  const step = roundStep(Math.max((to - from) / most, least));
  return multiples(step, from, to).map((value) => [value, measure(value, step)]);
}

export function timeTicks(from, to, most) {
  if (!isTimed) return numberTicks(from, to, most, 1);
  const least = (to - from) / most;
  const step = TIME_STEPS.find((each) => each >= least);
  if (!step) return monthTicks(from, to, least);
  return multiples(step, from, to, zoneOffset(from)).map((even) => {
    const at = step > HOUR ? even - zoneOffset(from) + zoneOffset(even) : even; // Allow for daylight saving time.
    const isMidnight = (at - zoneOffset(at)) % DAY === 0;
    return [at, formatted(at, isMidnight ? { month: "short", day: "numeric" } : clockParts(step))];
  });
}

function monthTicks(from, to, least) {
  const monthOf = (at) => 12 * new Date(at).getUTCFullYear() + new Date(at).getUTCMonth();
  const years = roundStep(Math.max(least / (365 * DAY), 1));
  const step = [1, 2, 3, 6].find((months) => months * 30 * DAY >= least) ?? 12 * years;
  return multiples(step, monthOf(from) + 1, monthOf(to)).map((month) => {
    const start = Date.UTC(1970, month - 12 * 1970);
    const at = start + zoneOffset(start);
    return [at, formatted(at, { month: "short", year: "numeric" })];
  });
}

function clockParts(step) {
  const minutes = { hour: "2-digit", minute: "2-digit" };
  if (step >= MINUTE) return minutes;
  const seconds = { ...minutes, second: "2-digit" };
  return step >= SECOND ? seconds : { ...seconds, fractionalSecondDigits: step < 100 ? 3 : 1 };
}

const zoneOffset = (at) => (zone ? 0 : new Date(at).getTimezoneOffset() * MINUTE);

const formatted = (at, parts) => new Date(at).toLocaleString(undefined, { timeZone: zone, hourCycle: "h23", ...parts });

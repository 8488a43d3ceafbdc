// Round numbers and round times for an axis.

import { measure, zone } from "./format.js";

const [SECOND, MINUTE, HOUR, DAY] = [1e3, 6e4, 36e5, 864e5];
const TIME_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14].map((count) => count * DAY),
];

export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

export function multiples(step, from, to, offset = 0) {
  const first = Math.ceil((from - offset) / step);
  const length = Math.floor((to - offset) / step) - first + 1;
  return Array.from({ length }, (_, n) => Number(((first + n) * step + offset).toPrecision(15)));
}

/** Each is a place and its label. There are `most` at most. */
export function numberTicks(from, to, most, least = 0) {
  const step = roundStep(Math.max((to - from) / most, least));
  return multiples(step, from, to).map((value) => [value, measure(value, step)]);
}

export function timeTicks(from, to, most) {
  const step = TIME_STEPS.find((step) => step >= (to - from) / most);
  const worded = (at, parts) => [at, new Date(at).toLocaleString(undefined, { timeZone: zone(), hourCycle: "h23", ...parts })];
  const offset = (at) => (zone() ? 0 : new Date(at).getTimezoneOffset() * MINUTE);
  if (!step) {
    const month = (at) => 12 * new Date(at).getUTCFullYear() + new Date(at).getUTCMonth();
    const months = [1, 2, 3, 6].find((n) => n * 30 * DAY >= (to - from) / most) ?? 12 * roundStep(Math.max((to - from) / most / 365 / DAY, 1));
    const starts = multiples(months, month(from) + 1, month(to)).map((n) => Date.UTC(1970, n - 12 * 1970));
    return starts.map((at) => worded(at + offset(at), { month: "short", year: "numeric" }));
  }
  const clock = { hour: "2-digit", minute: "2-digit" };
  const seconds = { ...clock, second: "2-digit", fractionalSecondDigits: step >= SECOND ? undefined : step < 100 ? 3 : 1 };
  return multiples(step, from, to, offset(from)).map((at) => {
    const isMidnight = (at - offset(from)) % DAY === 0;
    return isMidnight ? worded(at + HOUR, { month: "short", day: "numeric" }).with(0, at) : worded(at, step < MINUTE ? seconds : clock);
  });
}

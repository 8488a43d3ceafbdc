// Numbers, times and names, as the page words them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const MOST_DIGITS = 12;
const LONGEST_NAME = 160;
const UNITS = Object.entries({ day: 864e5, hour: 36e5, minute: 6e4, second: 1e3 });

export const count = (value) => (value == null ? "–" : whole.format(value));
export const plural = (value, noun) => `${count(value)} ${noun}${Math.round(value) === 1 ? "" : "s"}`;
export const novelty = (value) => (value == null || value >= 100 ? measure(value) : value.toFixed(2));
export const percent = (share) => (share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
export const machineName = (key) => (key === null ? "(no key)" : key || "(empty key)");
export const clusterName = (cluster) => (cluster ? (cluster.name ?? `Cluster ${cluster.id}`) : "No mode");

/** Names mostly differ at one end or the other. */
export function shortened(name, most = LONGEST_NAME) {
  const letters = [...name];
  if (letters.length <= most) return name;
  return [...letters.slice(0, most / 2), "…", ...letters.slice(1 - most / 2)].join("");
}

/** With three digits, or as many more as it takes to show a difference of `step`. */
export function measure(value, step = 0) {
  if (value == null) return "–";
  const size = Math.abs(value);
  const power = (number) => Math.floor(Math.log10(number));
  const forStep = size && step ? power(size) - power(Math.abs(step)) + 1 : 0;
  const beforePoint = size < 1e7 ? Math.ceil(Math.log10(size)) : 0;
  const digits = Math.min(Math.max(3, forStep, beforePoint), MOST_DIGITS);
  if (size >= 1e7 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  return value.toLocaleString("en", { maximumSignificantDigits: digits });
}

/** The page goes by the reader's zone, unless its root names one. */
export const zone = () => document.documentElement.dataset.zone;

export function time(ms) {
  const date = new Date(ms ?? NaN);
  if (Number.isNaN(date.getTime())) return "";
  if (!zone() && date.toDateString() === new Date().toDateString()) return date.toLocaleTimeString();
  return date.toLocaleString(undefined, { timeZone: zone(), dateStyle: "medium", timeStyle: "medium" });
}

export function duration(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= 2 * size) ?? UNITS.at(-1);
  return ms < 1000 ? `${count(Math.max(ms, 0))} ms` : plural(ms / size, unit);
}

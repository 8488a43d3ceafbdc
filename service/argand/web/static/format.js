// Numbers, times and names, as the page words them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const count = (value) => (value == null ? "–" : whole.format(value));
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const novelty = (value) => (value == null ? "–" : value < 100 ? value.toFixed(2) : measure(value));
export const percent = (share) => (share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
export const machineName = (key) => (key === null ? "(no key)" : key || "(empty key)");
export const clusterName = (cluster) => cluster.name ?? `Cluster ${cluster.id}`;

export function measure(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return (size >= 1000 ? whole : short).format(value);
}

export function time(ms) {
  const date = new Date(ms ?? NaN);
  if (Number.isNaN(date.getTime())) return "";
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

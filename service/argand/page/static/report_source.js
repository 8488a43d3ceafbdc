// A report uses this module in place of `source.js`. It answers the page's requests from the data in the report's own
// file, in the same form as the server's routes.

const packed = Uint8Array.from(atob(document.getElementById("contents").textContent), (byte) => byte.charCodeAt(0));
const contents = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const machines = new Map(contents.machines.map((machine) => [machine.key, machine]));
const { incidents } = contents.timeline;
const MAX_ALIKE = 20;

export const report = { ...contents.about, score: contents.score, failures: contents.failures };

const keysIn = ({ key }) => (key === undefined ? [...machines.keys()] : [key].flat());
const touches = (first, last, { from = -Infinity, to = Infinity }) => first <= to && last >= from;

function history(question) {
  const whole = machines.get(question.key).history;
  const isKept = whole.first_ms.map((first, place) => touches(first, whole.last_ms[place], question));
  const cut = (table) =>
    Object.fromEntries(
      Object.entries(table).map(([name, own]) => [name, Array.isArray(own) ? own.filter((_, at) => isKept[at]) : own]),
    );
  const charts = (question.sensor ?? []).flatMap((name) => whole.charts.filter(({ sensor }) => sensor === name));
  const modes = whole.modes.filter(([first, last]) => touches(first, last, question));
  return { ...cut(whole), charts: charts.map(cut), modes };
}

function hours(question) {
  const modes = keysIn(question).flatMap((key) => {
    const sums = new Map();
    for (const [first, , map, mode, ms] of machines.get(key).history.modes) {
      const name = `${map} ${mode}`;
      if (!ms || !touches(first, first, question)) continue;
      sums.set(name, { key, map, mode: mode < 0 ? null : mode, ms: ms + (sums.get(name)?.ms ?? 0) });
    }
    return [...sums.values()];
  });
  const { first_ms, last_ms } = machines.get(keysIn(question)[0]).history;
  return { modes, resolution_ms: first_ms.reduce((most, first, place) => Math.max(most, last_ms[place] - first), 0) };
}

function timeline(question) {
  const keys = new Set(keysIn(question));
  const isShown = ({ key, start_ms, end_ms }) =>
    keys.has(key) && (end_ms === null || touches(start_ms, end_ms, question));
  const shown = incidents.filter(isShown);
  return { incidents: shown, count: shown.length === incidents.length ? contents.timeline.count : shown.length };
}

function incident({ id }) {
  const own = incidents.find((each) => each.incident === id);
  if (!own) return null;
  const alike = incidents.filter(({ family, start_ms }) => family === own.family && start_ms < own.start_ms);
  const [from, to] = [own.start_ms, own.end_ms ?? contents.overview.last_ts];
  const around = { key: own.key, sensor: own.reasons.map(({ sensor }) => sensor), from: 2 * from - to, to };
  return {
    ...own,
    histories: contents.histories[id] ?? [history(around)],
    alike: alike.slice(0, MAX_ALIKE).map((each) => each.incident),
    alike_count: alike.length,
    actions: [],
  };
}

function plane({ map, ...range }) {
  const found = contents.planes.find((each) => map === undefined || each.map === map);
  return found ? { ...found, points: found.points.filter(({ ts }) => touches(ts, ts, range)) } : null;
}

const ANSWERS = {
  access: () => ({ may_act: false }),
  overview: () => contents.overview,
  fleet: () => contents.fleet,
  comparison: () => contents.comparison,
  latest: ({ key }) => machines.get(key) ?? null,
  named: ({ id }) => ({ incidents: incidents.filter((each) => id.includes(each.incident)) }),
  history,
  hours,
  timeline,
  incident,
  plane,
};

export const ask = async (route, question = {}) => ANSWERS[route](question);
export const act = null;

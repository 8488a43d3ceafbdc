// This view ranks the machines that are unlike their peers, and those that have changed.

import { linkTo } from "./choice.js";
import { html } from "./dom.js";
import { machineName, measure, time } from "./format.js";
import { label } from "./marks.js";
import { card, linkList, note, paged } from "./parts.js";
import { ask, report } from "./source.js";

const ROWS_PER_PAGE = 12;
const CLEAR_SCORE = 1; // A score from this value up is highlighted.
const REFERENCES = {
  unlike: { same_times: "its peers at the same times", nearest: "the nearest readings of its peers" },
  changed: {
    same_times: "its baseline, allowing for how its peers have changed",
    nearest: "the nearest readings of its baseline",
  },
};

export const refreshMs = 15_000;
export const load = ({ range }) => ask("comparison", range.asked);

export function render({ unlike, changed }) {
  const whole = report && note("A report compares machines over its whole history, whatever the range.");
  const legend =
    "A score of 2 is twice the difference that is usual for such a machine. " +
    `One under ${CLEAR_SCORE} means little.`;
  return html(
    "div",
    { id: "compare", class: "halves" },
    card(
      "unlike-card",
      "Unlike their peers",
      [],
      whole,
      ranking("unlike", unlike, "It takes three machines with the same sensors to compare them."),
      note(legend),
    ),
    card(
      "changed-card",
      "Changed since their baselines",
      [],
      ranking("changed", changed, "There is too little history to tell."),
      note(
        "A baseline is the first quarter of a machine's history, up to a week. " +
          "It is set against the last tenth before the end of the range, up to two days.",
      ),
    ),
  );
}

function ranking(name, machines, otherwise) {
  if (!machines.length) return note(otherwise);
  const [shown, pager] = paged(name, machines, ROWS_PER_PAGE);
  return [
    linkList(
      name,
      shown.map((each) => row(each, REFERENCES[name][each.against])),
    ),
    pager,
  ];
}

function row({ key, score, sensors, distance, baseline_ms }, reference) {
  const details = [
    `Against ${reference}`,
    distance != null && `${distance.toFixed(2)} away on the map`,
    baseline_ms && `baseline until ${time(baseline_ms[1])}`,
  ];
  return html(
    "a",
    { class: "machine", href: linkTo({ key }) },
    html(
      "span",
      { class: "row" },
      label(machineName(key), "b"),
      html("span", { class: `pill end ${score >= CLEAR_SCORE ? "muted" : ""}` }, `score ${measure(score)}`),
    ),
    html("span", { class: "row wrap" }, sensors.map(difference)),
    html("small", {}, details.filter(Boolean).join(" · ")),
  );
}

function difference({ sensor, value, reference }) {
  const step = value - reference;
  const share = Math.abs(step / reference);
  const inPercent =
    share < 1 && share >= 0.001 ? ` (${step > 0 ? "+" : "−"}${measure(Number((100 * share).toPrecision(2)))}%)` : "";
  return label(
    `${step > 0 ? "↑" : "↓"} ${sensor} ${measure(value, step)} against ${measure(reference, step)}${inPercent}`,
  );
}

// This module lists machines and searches their keys. The search follows the same rules as `search.py`.

import { linkTo } from "./choice.js";
import { html } from "./dom.js";
import { machineName, novelty } from "./format.js";
import { gauge, label } from "./marks.js";
import { modeTag } from "./modes.js";
import { inStableOrder, linkList, local, note, paged, set } from "./parts.js";
import { activeMutes, isWatching, statusPill } from "./status.js";

const MACHINES_PER_PAGE = 50;
// Unicode normalisation does not reduce these letters to plain ones.
const PLAIN_LETTERS = { ø: "o", ł: "l", đ: "d", ı: "i", æ: "ae", œ: "oe", ß: "ss" };

function wordsOf(text) {
  const plain = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return plain.replace(/[øłđıæœß]/g, (letter) => PLAIN_LETTERS[letter]).match(/\p{N}+|\p{L}+/gu) ?? [];
}

/** Return the items whose keys have each word of the search. Whole words come first, so `pump 3` finds pump-03. */
export function matchingSearch(items) {
  const text = local.get("search") ?? "";
  const [words, bare] = [wordsOf(text), (word) => word.replace(/^0+/, "")];
  if (!words.length) return items.filter(({ key }) => (key ?? "").includes(text.trim()));
  const graded = items.map((item) => {
    const own = wordsOf(item.key ?? "");
    const isMatch = words.every((word) => own.join("").includes(word));
    return [item, isMatch ? 1 + words.every((word) => own.map(bare).includes(bare(word))) : 0];
  });
  return [2, 1].flatMap((wanted) => graded.filter(([, grade]) => grade === wanted).map(([item]) => item));
}

/** Return the search box. Typing goes back to the first page of each list and calls `then`, by default a redraw. */
export function searchField(then) {
  const oninput = (event) => {
    for (const name of [...local.keys()].filter((each) => / page$|^machines order$/.test(each))) local.delete(name);
    set("search", event.target.value, then);
  };
  const value = local.get("search") ?? "";
  return html("input", {
    id: "search",
    type: "search",
    placeholder: "Find a machine",
    "aria-label": "Find a machine",
    maxlength: 200,
    value,
    oninput,
  });
}

export const machineLink = (key) => html("a", { href: linkTo({ key }) }, label(machineName(key)));

export function machineList(machines, overview) {
  const [shown, pager] = paged(
    "machines",
    inStableOrder("machines", machines, ({ key }) => key),
    MACHINES_PER_PAGE,
  );
  return [
    linkList(
      "machines",
      shown.map((machine) => row(machine, overview)),
    ),
    pager,
    !machines.length && note("There is no such machine."),
  ];
}

function row(machine, overview) {
  const isJudged = machine.status !== "warming" && isWatching(overview) && !activeMutes(machine).length;
  return html(
    "a",
    { class: "machine", href: linkTo({ key: machine.key }) },
    html(
      "span",
      { class: "row" },
      label(machineName(machine.key), "b"),
      html("span", { class: "row end" }, statusPill(machine, overview)),
    ),
    html(
      "span",
      { class: "row" },
      modeTag(machine.map, machine.mode),
      isJudged &&
        html(
          "span",
          { class: "row end", title: "Novelty" },
          gauge(machine.novelty, machine.status === "alarm"),
          novelty(machine.novelty),
        ),
    ),
  );
}

// This module has the buttons for operator commands. Each opens a form that asks who is acting and why, sends the
// command, and shows any refusal.

import { byId, html, show } from "./dom.js";
import { count, machineName, plural, time, timeField, timeIn, zoneName } from "./format.js";
import { label } from "./marks.js";
import { modeName } from "./modes.js";
import { button, note, reload } from "./parts.js";
import { act, report } from "./source.js";

const HOUR_MS = 36e5;
const MAX_KEYS = 1000; // The server takes this many machines in one request.
const MAX_REFUSALS_SHOWN = 5;
const remembered = { by: "", token: "" }; // These last only until the page is loaded again.
let access = { may_act: false };

export const setAccess = (known) => (access = known);

/** Return a toolbar with these buttons or, if actions are off, a note on how to turn them on. */
export function toolbar(...buttons) {
  if (report || !buttons.some(Boolean)) return false;
  if (access.may_act) return html("div", { class: "toolbar" }, buttons);
  return note("To act here, start Argand with --page-token or --auth-header. Until then, use argand ctl.");
}

export const mayAct = () => access.may_act;

const field = (title, attributes) => html("label", {}, title, html("input", attributes));
const nameField = (title, value, isRequired) =>
  field(title, { name: "name", maxlength: 80, value: value ?? "", required: isRequired && "" });

/**
 * Return a button that opens a form. `fields` makes the form's own inputs, and `describe` turns them into a request.
 */
function action(title, explanation, fields, describe) {
  return button(title, () => open(title, explanation, fields(), describe), { id: `do ${title}` });
}

export const acknowledge = ({ incident }) =>
  action(
    "Acknowledge",
    "Others will see that you know of this incident. Nothing else changes.",
    () => [],
    () => ({ action: "acknowledge", incident }),
  );

export const labelAsFault = ({ incident, label: name }) =>
  action(
    "Label",
    "Incidents like it will have this name, and will never be learned as normal.",
    () => nameField("The fault", name, true),
    (form) => ({ action: "label", incident, name: form.get("name") }),
  );

export const markAsNormal = ({ incident }) =>
  action(
    "Mark as normal",
    "It was no fault, so similar readings will stop raising alarms on this machine.",
    () => [],
    () => ({ action: "label", incident }),
  );

export const takeLabelBack = ({ incident }) =>
  action(
    "Take the label back",
    "The service will forget what it was told about this incident.",
    () => [],
    () => ({ action: "unlabel", incident, name: incident }),
  );

export const accept = (key) =>
  action(
    "Accept",
    "This closes the machine's alarms. What it is doing now will count as normal.",
    () => [],
    () => ({ action: "accept", keys: [key] }),
  );

export const unmute = (key) =>
  action(
    "Unmute",
    "This ends the machine's mutes, and any that are planned.",
    () => [],
    () => ({ action: "unmute", keys: [key] }),
  );

export const nameCluster = (map, cluster, name) =>
  action(
    "Name",
    "A named cluster is never merged or retired. Leave the name empty to remove it.",
    () => nameField("Its name", name, false),
    (form) => ({ action: "name", map, cluster, name: form.get("name") }),
  );

/**
 * Return a button that mutes machines. `nowMs` is the time that they have reached, which is not the browser's time if
 * their history is being replayed.
 */
export function mute(keys, nowMs, sensors = []) {
  const offered = keys.slice(0, MAX_KEYS);
  const start = timeField(nowMs).value;
  const checkbox = (key, place) =>
    html(
      "label",
      { class: "row" },
      html("input", { type: "checkbox", name: "key", value: place, checked: "" }),
      label(machineName(key)),
    );
  const fields = () => [
    keys.length > 1 && html("fieldset", {}, html("legend", {}, "Machines"), offered.map(checkbox)),
    keys.length > MAX_KEYS &&
      note(`These are the first ${count(MAX_KEYS)} of ${count(keys.length)}. Search for fewer.`),
    sensors.length > 0 &&
      html(
        "label",
        {},
        "Sensor",
        html(
          "select",
          { name: "sensor" },
          html("option", { value: "" }, "All sensors"),
          sensors.map((name) => html("option", { value: name }, name)),
        ),
      ),
    field(`From (${zoneName})`, { name: "from", required: "", ...timeField(nowMs) }),
    field("Until", { name: "until", required: "", ...timeField(nowMs + 2 * HOUR_MS) }),
  ];
  const describe = (form) => ({
    action: "mute",
    keys: keys.length > 1 ? form.getAll("key").map((place) => offered[place]) : keys,
    sensor: form.get("sensor") || null,
    start_ms: timeIn(form.get("from")) === timeIn(start) ? null : timeIn(form.get("from")),
    duration_ms: timeIn(form.get("until")) - timeIn(form.get("from")),
  });
  const title = keys.length > 1 ? `Mute ${plural(keys.length, "machine")}` : "Mute";
  const explanation = "What is muted is still mapped, but raises no alarm and is not learned as normal.";
  return action(title, explanation, fields, describe);
}

function open(title, explanation, fields, describe) {
  const dialog = byId("action");
  const send = async (event, form) => {
    event.preventDefault();
    const given = new FormData(form);
    for (const name of Object.keys(remembered)) remembered[name] = given.get(name) ?? "";
    byId("send").disabled = true;
    show(byId("outcome"), "Waiting for the service…");
    const problems = await attempt({ ...describe(given), by: remembered.by, note: given.get("note") });
    reload();
    if (!form.isConnected) return;
    byId("send").disabled = false;
    show(
      byId("outcome"),
      problems.map((problem) => html("p", { class: "alarm" }, problem)),
    );
    if (!problems.length) dialog.close();
  };
  dialog.replaceChildren(
    html(
      "form",
      { onsubmit: send },
      html("h2", { id: "action-title" }, title),
      note(explanation),
      fields,
      field("Why", { name: "note", maxlength: 1000 }),
      access.user
        ? note("You are ", label(access.user), ".")
        : field("Your name", { name: "by", maxlength: 80, required: "", value: remembered.by }),
      access.needs_token && field("Token", { name: "token", type: "password", required: "" }),
      html("div", { id: "outcome", role: "status" }),
      html(
        "div",
        { class: "toolbar" },
        html("button", { id: "send", class: "primary" }, "Send"),
        button("Cancel", () => dialog.close()),
      ),
    ),
  );
  if (access.needs_token) dialog.querySelector("[name=token]").value = remembered.token;
  dialog.showModal();
}

/** Send a request, and return a list of messages that say what went wrong. It is empty on success. */
async function attempt(request) {
  try {
    const outcomes = await act(request, remembered.token);
    const failed = outcomes.filter(({ outcome }) => outcome !== "applied");
    const texts = failed.slice(0, MAX_REFUSALS_SHOWN).map(({ message }) => `Not applied: ${message}.`);
    return failed.length && outcomes.length > 1
      ? [`${count(outcomes.length - failed.length)} of ${count(outcomes.length)} were applied.`, ...texts]
      : texts;
  } catch (error) {
    return [
      error instanceof TypeError
        ? "The page's server did not answer, so the action may not have been sent."
        : error.message,
    ];
  }
}

const ACTION_TEXTS = {
  acknowledge: () => "acknowledged an incident",
  label: ({ name }) => (name ? `labelled an incident “${name}”` : "marked an incident as normal"),
  unlabel: () => "took a label back",
  accept: () => "accepted it as normal",
  mute: ({ sensor, start_ms }) => `muted ${sensor ?? "it"}${start_ms === null ? "" : ` from ${time(start_ms)}`}`,
  unmute: () => "unmuted it",
  name: ({ map, cluster, name }) => (name ? `named it “${name}”` : `took back the name of ${modeName(map, cluster)}`),
};

/** Return a list of who has done what, and why. */
export function actionLog(actions) {
  const texts = (each) => [
    html("small", {}, time(each.ts)),
    html(
      "span",
      {},
      label(each.by || "Someone", "b"),
      " ",
      label(ACTION_TEXTS[each.action]?.(each) ?? `gave the command ${each.action}`),
    ),
    each.note && html("q", { class: "name" }, each.note),
  ];
  return (
    actions.length > 0 &&
    html(
      "ul",
      { class: "action-log" },
      actions.map((each) => html("li", {}, texts(each))),
    )
  );
}

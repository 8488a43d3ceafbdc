// The page only reads, so it shows the `argand ctl` commands that act.

import { html } from "./dom.js";

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function keyArgument(key) {
  if (key === null) return [];
  return key.startsWith("-") ? ["--", key] : [key];
}

function command(purpose, words) {
  return html(
    "div",
    { class: "command" },
    html("span", { class: "row muted" }, purpose, html("button", { class: "action", "data-copy": "" }, "Copy")),
    html("code", {}, ["argand", "ctl", ...words].map(quoted).join(" ")),
  );
}

export const acceptCommand = (key, options) =>
  command("Count this as normal", ["accept", ...options, ...keyArgument(key)]);

export const muteCommand = (key, options) =>
  command("Mute it for a time", ["mute", ...options, "--for", "2h", ...keyArgument(key)]);

export function nameCommand(cluster, key, options) {
  const keyOption = key == null ? [] : [`--key=${key}`];
  return command("Name it", ["name", ...options, ...keyOption, `${cluster.id}`, "NEW NAME"]);
}

/** `navigator.clipboard` is missing on a page that is served without TLS. */
export function copy(button) {
  getSelection().selectAllChildren(button.closest(".command").querySelector("code"));
  document.execCommand("copy");
}

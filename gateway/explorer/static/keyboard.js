// Keys that work on every page.

import { showDialog } from "./dialog.js";
import { h } from "./dom.js";

const find = (selector) => document.querySelector(selector);
const press = (key) => () => find(`main [data-key="${key}"]`)?.click();

const SHORTCUTS = new Map([
  ["/", ["Find a type; Enter opens the first", () => find("#types").focus()]],
  ["f", ["Filter the table", () => find("#filter")?.focus()]],
  ["n", ["Next page", press("Next")]],
  ["p", ["Previous page", press("Previous")]],
  ["c", ["Create", press("Create")]],
  ["e", ["Edit", press("Edit")]],
  ["r", ["Reload", press("Reload")]],
  ["l", ["Switch live updates on or off", () => find("#live").click()]],
  ["?", ["Show these keys", showShortcuts]],
]);

export function showShortcuts() {
  const keys = [
    ...[...SHORTCUTS].map(([key, [meaning]]) => [key, meaning]),
    ["↑ ↓", "Move through types and rows"],
    ["Ctrl+Enter", "Send a form"],
    ["Esc", "Close a form"],
  ];
  const rows = keys.map(([key, meaning]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, meaning)]);
  showDialog("Keys", h("dl", { class: "keys" }, rows));
}

export const listenToKeys = (signal) => addEventListener("keydown", onKey, { signal });

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || find("dialog[open]")) return;
  const typing = target.matches("input:not([type=checkbox]), textarea, select");
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (step && (!typing || target.type === "search")) move(event, step);
  else if (!typing && SHORTCUTS.has(key)) {
    event.preventDefault();
    SHORTCUTS.get(key)[1]();
  }
}

/** Moves within the list that has the focus, or else into the page's own. */
function move(event, step) {
  const list = event.target.closest("[data-arrows]") ?? find("main [data-arrows]");
  const stops = [...(list?.querySelectorAll("input, a, button") ?? [])];
  const next = stops[stops.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

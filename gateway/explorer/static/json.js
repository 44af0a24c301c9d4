// JSON as a tree that folds, with Drover's URLs as links. A branch is drawn only once it is open.

import { button, disclosure, h, number } from "./dom.js";
import { isOurs } from "./urls.js";

// Branches start open until about this many lines are drawn.
const OPEN_LINES = 1500;
const ENTRIES_AT_A_TIME = 500;
// Bookkeeping that would push the rest off the screen.
const FOLDED = "managedFields";

/** `choices` remembers what the user has opened or closed, by path, for a later tree of the same thing. */
export function jsonTree(value, choices = new Map()) {
  function entry(path, key, value, comma, budget) {
    const label = typeof key === "string" && [h("span", { class: "key" }, JSON.stringify(key)), ": "];
    budget.lines -= 1;
    if (value === null || typeof value !== "object") return h("div", {}, label, scalar(value), comma);
    const entries = Array.isArray(value) ? [...value.entries()] : Object.entries(value);
    const [opening, closing] = Array.isArray(value) ? "[]" : "{}";
    if (!entries.length) return h("div", {}, label, opening, closing, comma);

    const open = choices.get(path) ?? (budget.lines > 0 && key !== FOLDED);
    const hint = typeof value.id === "string" ? value.id : number(entries.length);
    const summary = [label, opening, h("span", { class: "folded", "data-text": ` ${hint} ${closing}` })];
    const content = () => h("div", {}, branch(path, entries, 0, open ? budget : { lines: OPEN_LINES }), closing, comma);
    const details = disclosure(summary, content, open);
    details.firstChild.addEventListener("click", () => choices.set(path, !details.open));
    return details;
  }

  function branch(path, entries, start, budget) {
    const end = start + ENTRIES_AT_A_TIME;
    const line = ([key, item], n) => entry(`${path}/${key}`, key, item, start + n + 1 < entries.length && ",", budget);
    const more = ({ target }) => target.replaceWith(...branch(path, entries, end, { lines: 0 }).children);
    const rest = end < entries.length && button(`${number(entries.length - end)} more`, more);
    return h("div", { class: "branch" }, entries.slice(start, end).map(line), rest);
  }

  return h("div", { class: "code json" }, entry("", null, value, null, { lines: OPEN_LINES }));
}

function scalar(value) {
  const text = JSON.stringify(value);
  if (isOurs(value)) return h("a", { href: value }, text);
  return h("span", { class: typeof value === "string" ? "string" : "literal" }, text);
}

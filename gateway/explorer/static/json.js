// JSON as a tree that folds, with Drover's URLs as links. A branch is drawn only once it is open.

import { button, disclosure, h, number } from "./dom.js";
import { isOurs } from "./urls.js";

// Branches start open until about this many lines are drawn.
const OPEN_LINES = 1500;
const ENTRIES_AT_A_TIME = 500;
// Bookkeeping that would push the rest off the screen.
const FOLDED = "managedFields";

export function jsonTree(value) {
  return h("div", { class: "code json" }, entry(null, value, "", { lines: OPEN_LINES }));
}

function entry(key, value, comma, budget) {
  const label = key !== null && [h("span", { class: "key" }, JSON.stringify(key)), ": "];
  budget.lines -= 1;
  if (value === null || typeof value !== "object") return h("div", {}, label, scalar(value), comma);
  const entries = Array.isArray(value) ? value.map((item) => [null, item]) : Object.entries(value);
  const [opening, closing] = Array.isArray(value) ? "[]" : "{}";
  if (!entries.length) return h("div", {}, label, opening, closing, comma);

  const open = budget.lines > 0 && key !== FOLDED;
  const hint = typeof value.id === "string" ? value.id : number(entries.length);
  const content = () => h("div", {}, branch(entries, 0, open ? budget : { lines: OPEN_LINES }), closing, comma);
  return disclosure([label, opening, h("span", { class: "folded", "data-text": ` ${hint} ${closing}` })], content, open);
}

function branch(entries, start, budget) {
  const end = start + ENTRIES_AT_A_TIME;
  const line = ([key, value], n) => entry(key, value, start + n + 1 < entries.length ? "," : "", budget);
  const more = ({ target }) => target.replaceWith(...branch(entries, end, { lines: 0 }).children);
  return h(
    "div",
    { class: "branch" },
    entries.slice(start, end).map(line),
    end < entries.length && button(`${number(entries.length - end)} more`, more),
  );
}

function scalar(value) {
  const text = JSON.stringify(value);
  if (isOurs(value)) return h("a", { href: value }, text);
  return h("span", { class: typeof value === "string" ? "string" : "literal" }, text);
}

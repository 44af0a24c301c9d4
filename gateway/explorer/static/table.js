// A page of a collection as a table, with its sort links and its pager.

import { age, MAX_ROWS, stateBadge, valueAt } from "./columns.js";
import { h, number } from "./dom.js";
import { isOurs } from "./urls.js";

const MAX_CELL_CHARACTERS = 300;

export function table({ catalog: { dialect }, url, data }, columns, rows) {
  const sorting = dialect.sorting(url);

  function heading({ label, path, description, kind }) {
    const current = sorting.path === path;
    const href = dialect.sorted(url, path, current && !sorting.descending);
    // The latest time is the lowest age.
    const order = sorting.descending === (kind === "age") ? "ascending" : "descending";
    const link = dialect.takesQueries(data) ? h("a", { href, "data-key": `sort ${path}` }, label) : label;
    return h("th", { scope: "col", title: description, "aria-sort": current && order }, link);
  }

  function cell(row, { path, kind }) {
    if (kind === "state") return h("td", {}, stateBadge(dialect.stateOf(row)));
    if (kind === "age") return h("td", {}, age(valueAt(row, path)));
    if (kind === "name") return nameCell(row, String(dialect.nameOf(row) ?? row.type), dialect.stateOf(row));
    const value = valueAt(row, path) ?? "";
    const text = (typeof value === "object" ? JSON.stringify(value) : String(value)).slice(0, MAX_CELL_CHARACTERS);
    return h("td", { title: text.length > 30 && text, class: text === "<none>" && "faint" }, text);
  }

  const lines = rows.slice(0, MAX_ROWS).map((row) => h("tr", {}, columns.map((column) => cell(row, column))));
  return [
    h(
      "div",
      { class: "card scrolls" },
      h("table", {}, h("thead", {}, h("tr", {}, columns.map(heading))), h("tbody", { "data-arrows": true }, lines)),
      !rows.length && h("p", { class: "empty" }, "Nothing to show."),
    ),
    pager(dialect.pager(url, data), lines.length, rows.length > MAX_ROWS),
  ];
}

function nameCell(row, name, state) {
  const self = row.links?.self;
  const trouble = state?.tone === "error" && state.message;
  return h(
    "td",
    { class: "name" },
    isOurs(self) ? h("a", { href: self, "data-key": self }, name) : name,
    trouble && h("small", { title: trouble }, trouble),
  );
}

function pager({ start, total, ...links }, shown, cut) {
  const range = start === null || !shown ? number(shown) : `${number(start + 1)}–${number(start + shown)}`;
  const steps = ["First", "Previous", "Next", "Last"].map((label) => [label, links[label.toLowerCase()]]);
  const step = ([label, href]) =>
    h("a", { class: "button", href: isOurs(href) && href, "aria-disabled": !href && "true", "data-key": label }, label);
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    h("span", {}, `${range} of ${number(total)}`, cut && `; a table shows at most ${number(MAX_ROWS)} rows of a page`),
    steps.some(([, href]) => href) && steps.map(step),
  );
}

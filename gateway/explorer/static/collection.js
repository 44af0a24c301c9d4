// The table view of a collection, with the controls that narrow it.

import { button, fill, h, number, select } from "./dom.js";
import { router } from "./router.js";
import { table } from "./table.js";
import { withParams } from "./urls.js";

const TYPING_PAUSE_MS = 200;
const ERROR_PATH = "metadata.state.error";

/** It lasts while only the query changes, so that nothing being typed is lost to a new page of rows. */
export class CollectionView {
  #page;
  #columns;
  #timer;
  #wide = false;
  #box = h("input", { type: "search", "aria-label": "Filter by name", id: "filter" });
  #controls = h("span", { class: "controls" });
  #chips = h("span", { class: "controls" });
  #adding = h("div");
  #rows = h("div");
  element = h("div", {}, h("div", { class: "toolbar" }, this.#box, this.#controls, this.#chips), this.#adding, this.#rows);

  constructor() {
    this.#box.addEventListener("input", () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#search(), TYPING_PAUSE_MS);
    });
  }

  show(page) {
    const { catalog, url, data, schema } = page;
    const { dialect } = catalog;
    const search = dialect.search(url, data);
    if (search && url !== this.#page?.url && document.activeElement !== this.#box) this.#box.value = search.text;
    this.#box.placeholder = search ? "Filter by name" : "Filter this page by name";
    this.#page = page;

    this.#columns = dialect.columns(schema, data.data);
    this.drawControls();
    const chip = ({ label, without }) =>
      h("a", { class: "chip removable", href: without, "aria-label": `Remove the filter ${label}` }, label);
    fill(this.#chips, dialect.filters(url).map(chip));

    const wanted = search ? "" : this.#box.value.trim().toLowerCase();
    const rows = data.data.filter((row) => `${row.id} ${dialect.nameOf(row)}`.toLowerCase().includes(wanted));
    fill(this.#rows, table(page, this.#columns.filter((column) => this.#wide || !column.minor), rows));
  }

  drawControls() {
    // Drawing an open list of namespaces again would close it.
    if (this.#controls.querySelector("select:focus")) return;
    const { catalog, url, data, schema } = this.#page;
    const fields = catalog.dialect.takesQueries(data) ? catalog.dialect.filterFields(schema, this.#columns) : [];
    const widen = () => {
      this.#wide = !this.#wide;
      this.show(this.#page);
    };
    fill(
      this.#controls,
      schema?.attributes?.namespaced && namespaces(this.#page),
      fields.length > 0 && button("Add filter", () => this.#offerFilter(fields)),
      this.#columns.some(({ minor }) => minor) && button("All columns", widen, { "aria-pressed": `${this.#wide}` }),
      schema && failing(catalog, url, schema),
    );
  }

  #search() {
    const { catalog, url, data } = this.#page;
    const search = catalog.dialect.search(url, data);
    if (!this.element.isConnected) return;
    if (search) router.go(search.to(this.#box.value.trim()), { replace: true });
    else this.show(this.#page);
  }

  #offerFilter(fields) {
    const operators = h("select", { "aria-label": "Operator" });
    const offerOperators = () => {
      const { operators: names } = fields.find((field) => field.path === path.value) ?? fields[0];
      if (names.join() !== [...operators.options].map((option) => option.value).join()) {
        fill(operators, names.map((name) => h("option", {}, name)));
      }
    };
    const attributes = { list: "fields", placeholder: "Field", "aria-label": "Field", required: true };
    const path = h("input", { ...attributes, oninput: offerOperators });
    const value = h("input", { placeholder: "Value", "aria-label": "Value" });
    const onsubmit = (event) => {
      event.preventDefault();
      fill(this.#adding);
      router.go(this.#page.catalog.dialect.filtered(this.#page.url, path.value.trim(), operators.value, value.value));
    };
    offerOperators();
    const suggestions = h("datalist", { id: "fields" }, fields.map((each) => h("option", { value: each.path }, each.label)));
    const buttons = [h("button", { class: "primary" }, "Apply"), button("Cancel", () => fill(this.#adding))];
    fill(this.#adding, h("form", { class: "toolbar", onsubmit }, path, suggestions, operators, value, buttons));
    path.focus();
  }
}

/** A link that narrows the table to the objects in error, if the counts know of any. */
function failing(catalog, url, schema) {
  const [namespace] = catalog.locate(url).rest;
  const counts = catalog.counts[schema.id];
  const errors = (namespace ? counts?.namespaces?.[namespace] : counts?.summary)?.errors;
  if (!errors || catalog.dialect.filters(url).some(({ label }) => label.startsWith(ERROR_PATH))) return null;
  const href = catalog.dialect.filtered(url, ERROR_PATH, "=", "true");
  return h("a", { class: "state error", href, "data-key": "failing" }, `${number(errors)} failing`);
}

function namespaces({ catalog, url, schema }) {
  const [current = ""] = catalog.locate(url).rest;
  const counts = catalog.counts[schema.id]?.namespaces ?? {};
  const names = [...new Set([...Object.keys(counts), current])].filter(Boolean).sort();
  const choices = names.map((name) => [name, counts[name] ? `${name} (${number(counts[name].count ?? 0)})` : name]);
  const onchange = ({ target }) => {
    const path = [schema.links.collection, target.value].filter(Boolean).join("/");
    router.go(withParams(path + new URL(url).search, { page: null, continue: null }));
  };
  return select({ "aria-label": "Namespace", "data-key": "namespace", onchange }, [["", "All namespaces"], ...choices], current);
}

// The searchable list of an API root's types, with their counts.

import { canCreate, canList, titleOf } from "./catalog.js";
import { fill, h, number } from "./dom.js";
import { create } from "./operations.js";

// The heading of the types that are no Kubernetes kinds. It sorts last.
const OWN_GROUP = "API";

const groupOf = ({ attributes }) => (attributes?.verbs || attributes?.group ? attributes.group || "core" : OWN_GROUP);
const rank = (group) => (group === "core" ? 0 : group === OWN_GROUP ? 3 : group.includes(".") ? 2 : 1);

export class Sidebar {
  #catalog;
  #current;
  #badges = new Map();
  #box = h("input", { type: "search", id: "types", placeholder: "Find a type", "aria-label": "Find a type" });
  #list = h("div", { class: "types" });
  element = h("nav", { class: "sidebar", "aria-label": "Types", "data-arrows": true }, this.#box, this.#list);

  constructor() {
    this.#box.addEventListener("input", () => this.draw());
    this.#box.addEventListener("keydown", (event) => {
      const first = event.key === "Enter" && this.#list.querySelector(".type");
      if (!first) return;
      event.preventDefault();
      this.#box.value = "";
      this.#box.blur();
      first.click();
      this.draw();
    });
  }

  show(catalog, current) {
    if (catalog === this.#catalog && current?.id === this.#current) return;
    this.#catalog = catalog;
    this.#current = current?.id;
    this.draw();
    this.#list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  draw() {
    const wanted = this.#box.value.trim().toLowerCase();
    const closeness = (schema) => {
      const names = [titleOf(schema), schema.attributes?.resource, schema.id, schema.pluralName];
      const known = names.filter(Boolean).map((name) => name.toLowerCase());
      const tests = [(name) => name === wanted, (name) => name.startsWith(wanted), (name) => name.includes(wanted)];
      return tests.findIndex((test) => known.some(test));
    };
    const schemas = [...this.#catalog.schemas.values()]
      .filter((schema) => (canList(schema) || canCreate(schema)) && closeness(schema) >= 0)
      .map((schema) => ({ schema, group: groupOf(schema), closeness: closeness(schema), title: titleOf(schema) }))
      .sort(
        (a, b) =>
          a.closeness - b.closeness ||
          rank(a.group) - rank(b.group) ||
          a.group.localeCompare(b.group) ||
          a.title.localeCompare(b.title),
      );
    this.#badges.clear();
    const section = ([group, members]) => [h("h2", { title: group }, group), members.map((each) => this.#entry(each))];
    const sections = [...Map.groupBy(schemas, ({ group }) => group)].map(section);
    fill(this.#list, sections, wanted && !schemas.length ? h("p", { class: "empty" }, "No such type.") : null);
    this.recount();
  }

  #entry({ schema, title }) {
    const attributes = { class: "type", title: schema.id, "data-key": schema.id };
    const label = h("span", {}, title);
    if (!canList(schema)) {
      const onclick = () => create(this.#catalog, schema, schema.links.collection);
      return h("button", { ...attributes, onclick }, label, h("span", { class: "counts" }, "create"));
    }
    const badge = h("span", { class: "counts" });
    this.#badges.set(schema.id, badge);
    const current = schema.id === this.#current && "page";
    return h("a", { ...attributes, href: schema.links.collection, "aria-current": current }, label, badge);
  }

  recount() {
    for (const [id, badge] of this.#badges) {
      const { count, errors } = this.#catalog.summary(id) ?? {};
      const failing = errors > 0 && h("span", { class: "state error", title: "Failing" }, number(errors));
      fill(badge, failing, count > 0 && h("span", { class: "count" }, number(count)));
    }
  }
}

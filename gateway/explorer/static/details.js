// The views of one resource and of an API's root, above the JSON that they come from.

import { canList, titleOf } from "./catalog.js";
import { age, valueAt } from "./columns.js";
import { h, number } from "./dom.js";
import { idPath, isOurs, withParams } from "./urls.js";

// These are buttons, or the page itself.
const OPERATION_LINKS = ["self", "update", "remove", "patch"];
const MOST_RELATED = 50;

/** The resource's table row, labels, links and related objects. */
export function facts({ catalog, data, schema }) {
  const cells = catalog.dialect
    .columns(schema, [data])
    .filter(({ kind }) => kind !== "state" && kind !== "name")
    .map(({ label, path, kind }) => [label, kind === "age" ? age(valueAt(data, path)) : valueAt(data, path)])
    .filter(([, value]) => (value || value === 0) && value !== "<none>")
    .map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value instanceof Node ? value : `${value}`)));
  const labels = Object.entries(data.metadata?.labels ?? data.labels ?? {});
  const links = Object.entries(data.links ?? {}).filter(([name, url]) => isOurs(url) && !OPERATION_LINKS.includes(name));
  const groups = Object.entries({
    Labels: labels.map(([key, value]) => h("span", { class: "chip" }, `${key}=${value}`)),
    Related: related(catalog, data),
    Links: links.map(([name, href]) => h("a", { class: "chip", href, "data-key": href }, name)),
  })
    .filter(([, chips]) => chips.length)
    .map(([label, chips]) => h("div", { class: "group" }, h("dt", {}, label), h("dd", {}, chips)));
  return cells.length + groups.length > 0 && h("dl", { class: "card facts" }, cells, groups);
}

function related(catalog, { metadata }) {
  const relationships = Array.isArray(metadata?.relationships) ? metadata.relationships : [];
  return relationships.slice(0, MOST_RELATED).flatMap((each) => {
    const schema = catalog.schemas.get(each.toType ?? each.fromType);
    const id = each.toId ?? each.fromId;
    if (!schema?.links.collection || !(id || each.selector)) return [];
    const url = `${schema.links.collection}/${idPath(id ?? each.toNamespace ?? "")}`;
    const href = id ? url : withParams(url, { labelSelector: each.selector });
    const attributes = { class: `chip ${each.error ? "error" : ""}`, href, title: each.rel, "data-key": href };
    return h("a", attributes, h("b", {}, titleOf(schema)), " ", id?.split("/").at(-1) ?? each.selector);
  });
}

/** A tile for each type that has objects, with the troubled ones first. */
export function overview({ catalog }) {
  const tiles = [...catalog.schemas.values()]
    .filter((schema) => canList(schema) && catalog.summary(schema.id)?.count)
    .map((schema) => ({ schema, ...catalog.summary(schema.id) }))
    .sort((a, b) => b.errors - a.errors || b.count - a.count)
    .map(({ schema, count, errors, transitioning }) =>
      h(
        "a",
        { class: "card tile", href: schema.links.collection, "data-key": schema.id },
        h("strong", {}, number(count)),
        h("span", {}, titleOf(schema)),
        h("small", {}, schema.attributes?.group || "core"),
        errors > 0 && h("span", { class: "state error" }, `${number(errors)} failing`),
        transitioning > 0 && h("span", { class: "state busy" }, `${number(transitioning)} changing`),
      ),
    );
  return h("div", { class: "tiles", "data-arrows": true }, tiles);
}

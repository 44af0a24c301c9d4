// How /v1 spells filters, sorting, paging, state and watches. v3.js exports the same names.

import { fieldColumns, MAX_ROWS, PAGE_ROWS } from "./columns.js";
import { subscribe } from "./socket.js";
import { paramsOf, withParams } from "./urls.js";

const SEARCH = /^id~"((?:[^"\\]|\\.)*)"$/s;
const FIRST_PAGE = { page: null, continue: null };

const quoted = (text) => `"${text.replace(/["\\]/g, "\\$&")}"`;
const sizeOf = (url) => Math.max(0, parseInt(paramsOf(url).get("pagesize") ?? paramsOf(url).get("limit")) || 0);

/** A PUT replaces the object. */
export const updatesMerge = false;

export function paged(url) {
  const pagesize = Math.min(sizeOf(url) || PAGE_ROWS, MAX_ROWS);
  return pagesize === sizeOf(url) ? url : withParams(url, { pagesize, ...FIRST_PAGE });
}

/** Some small collections are always sent whole. They have no count. */
export const takesQueries = (collection) => "count" in collection || !collection.data.length;

export const nameOf = (resource) => resource.metadata?.name ?? resource.id;

export function stateOf(resource) {
  const state = resource.metadata?.state;
  const tone = state?.error ? "error" : state?.transitioning ? "busy" : "good";
  return state?.name ? { name: state.name, message: state.message, tone } : null;
}

export function columns(schema, rows) {
  const { columns: declared, namespaced } = schema?.attributes ?? {};
  const cells = (declared ?? []).flatMap(({ name, format, priority, description }, n) => {
    if (format === "name" || name === "Name") return [];
    // The time itself keeps running on the page, as the cell's text would not.
    if (name === "Age") return [{ label: name, path: "metadata.creationTimestamp", kind: "age" }];
    return [{ label: name, path: `metadata.fields[${n}]`, description, minor: priority > 0 }];
  });
  return [
    ...(rows.some(stateOf) ? [{ label: "State", path: "metadata.state.name", kind: "state" }] : []),
    { label: "Name", path: !schema?.resourceFields ? "metadata.name" : "id", kind: "name" },
    ...(namespaced || rows.some((row) => row.metadata?.namespace)
      ? [{ label: "Namespace", path: "metadata.namespace" }]
      : []),
    ...(declared ? cells : fieldColumns(schema, rows)),
  ];
}

export function sorting(url) {
  const sort = paramsOf(url).get("sort")?.split(",")[0] ?? "";
  return { path: sort.replace(/^-/, ""), descending: sort.startsWith("-") };
}

export const sorted = (url, path, descending) =>
  withParams(url, { sort: (descending ? "-" : "") + path, ...FIRST_PAGE });

export function pager(url, collection) {
  const params = paramsOf(url);
  const size = sizeOf(url) || PAGE_ROWS;
  const total = collection.count ?? collection.data.length;
  const start = parseInt(params.get("continue")) || (Math.max(1, parseInt(params.get("page")) || 1) - 1) * size;
  const current = Math.ceil(start / size) + 1;
  const last = takesQueries(collection) ? Math.max(1, Math.ceil(total / size)) : 1;
  const to = (page) => withParams(url, { pagesize: size, page, limit: null, continue: null });
  return {
    start,
    total,
    first: current > 1 && to(1),
    previous: current > 1 && to(Math.min(current - 1, last)),
    next: current < last && to(current + 1),
    last: current < last && to(last),
  };
}

const withFilters = (url, filter) => withParams(url, { filter, ...FIRST_PAGE });
const allFilters = (url) => paramsOf(url).getAll("filter");

/** The text that the search box stands for, and the URL for another. Null where Drover cannot search. */
export function search(url, collection) {
  if (!takesQueries(collection)) return null;
  const found = allFilters(url).find((filter) => SEARCH.test(filter));
  const others = allFilters(url).filter((filter) => filter !== found);
  return {
    text: found ? SEARCH.exec(found)[1].replace(/\\(.)/gs, "$1") : "",
    to: (text) => withFilters(url, text ? [`id~${quoted(text)}`, ...others] : others),
  };
}

export function filters(url) {
  const all = allFilters(url);
  const searched = all.findIndex((filter) => SEARCH.test(filter));
  const each = all.map((label, n) => ({ label, without: withFilters(url, all.toSpliced(n, 1)) }));
  return each.filter((_, n) => n !== searched);
}

/** The fields to suggest for a filter, each with its operators. Any other path works too. */
export function filterFields(schema, shown) {
  const operators = ["=", "!=", "~", "!~", "<", ">"];
  return [...shown, { label: "A label", path: "metadata.labels[app]" }].map((field) => ({ ...field, operators }));
}

export const filtered = (url, path, operator, value) =>
  withFilters(url, [...allFilters(url), path + operator + quoted(value)]);

/** Drover sends the page again whenever it differs, with only the rows that changed. */
export function followCollection(catalog, url, collection, { show, onState }) {
  const [namespace] = catalog.locate(url).rest;
  const watch = { resourceType: collection.resourceType, namespace, query: paramsOf(url).toString() };
  let rows = new Map();
  const onFrame = ({ name, data, revision }) => {
    if (name !== "resource.page") return;
    for (const row of data.changed) rows.set(row.id, row);
    rows = new Map(data.ids.map((id) => [id, rows.get(id)]));
    const count = takesQueries(collection) ? { count: data.count } : {};
    show({ ...collection, ...count, revision, data: [...rows.values()] });
  };
  return subscribe(`${catalog.root}/subscribe`, [watch], onFrame, onState);
}

export function followResource(catalog, resource, { show, gone, reload, onState }) {
  const watch = { resourceType: resource.type, id: resource.id, snapshot: true };
  let seen = false;
  const onFrame = ({ name, data }) => {
    if (name === "resource.start") seen = false;
    else if (name === "resource.synced" && !seen) reload();
    else if (name === "resource.remove") gone();
    else if (name === "resource.create" || name === "resource.change") {
      seen = true;
      // A change of the counts holds only the types that changed.
      show(data.counts ? { ...data, counts: Object.assign(resource.counts, data.counts) } : data);
    }
  };
  return subscribe(`${catalog.root}/subscribe`, [watch], onFrame, onState);
}

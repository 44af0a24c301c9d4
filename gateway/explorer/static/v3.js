// How /v3 spells filters, sorting, paging, state and watches. v1.js exports the same names.

import { fieldColumns, MAX_ROWS, PAGE_ROWS } from "./columns.js";
import { coalesced, subscribe } from "./socket.js";
import { paramsOf, withParams } from "./urls.js";

const NOT_FILTERS = ["limit", "marker", "sort", "order", "_format"];

/** A PUT leaves alone the fields that it omits. */
export const updatesMerge = true;

export function paged(url) {
  const limit = parseInt(paramsOf(url).get("limit"));
  return limit >= 0 && limit <= MAX_ROWS ? url : withParams(url, { limit: limit ? MAX_ROWS : PAGE_ROWS });
}

export const takesQueries = (collection) => "pagination" in collection;

export const nameOf = (resource) => resource.name || resource.id;

export function stateOf({ state, transitioning, transitioningMessage }) {
  const tone = { error: "error", yes: "busy" }[transitioning] ?? "good";
  return state && typeof state === "string" ? { name: state, message: transitioningMessage, tone } : null;
}

export function columns(schema, rows) {
  const named = rows.some((row) => row.name && row.name !== row.id);
  return [
    ...(rows.some(stateOf) ? [{ label: "State", path: "state", kind: "state" }] : []),
    { label: "Name", path: named ? "name" : "id", kind: "name" },
    ...(named ? [{ label: "Id", path: "id" }] : []),
    ...fieldColumns(schema, rows),
    ...(rows.some((row) => row.created) ? [{ label: "Age", path: "created", kind: "age" }] : []),
  ];
}

export const sorting = (url) => ({ path: paramsOf(url).get("sort"), descending: paramsOf(url).get("order") === "desc" });

export const sorted = (url, path, descending) =>
  withParams(url, { sort: path, order: descending ? "desc" : "asc", marker: null });

export function pager(url, { pagination, data }) {
  return { ...pagination, total: pagination?.total ?? data.length, start: paramsOf(url).has("marker") ? null : 0 };
}

/** No filter matches a part of a name. */
export const search = () => null;

export function filters(url) {
  const params = paramsOf(url);
  return [...params]
    .filter(([name]) => !NOT_FILTERS.includes(name))
    .map(([name, value]) => ({
      label: `${name}=${value}`,
      without: withParams(url, { [name]: params.getAll(name).filter((other) => other !== value), marker: null }),
    }));
}

export function filterFields(schema) {
  return Object.entries(schema?.collectionFilters ?? {}).map(([path, { modifiers }]) => ({
    path,
    operators: modifiers,
  }));
}

export function filtered(url, path, modifier, value) {
  const name = modifier === "eq" ? path : `${path}_${modifier}`;
  return withParams(url, { [name]: [...paramsOf(url).getAll(name), value], marker: null });
}

/** This socket promises no snapshot, so whatever is shown is read again each time it opens. */
function follow(catalog, type, onFrame, { reload, onState }) {
  return subscribe(withParams(`${catalog.root}/subscribe`, { resourceTypes: type }), [], onFrame, (problem) => {
    onState(problem);
    if (!problem) reload();
  });
}

export function followCollection(catalog, url, collection, listener) {
  return follow(catalog, collection.resourceType, coalesced(listener.reload), listener);
}

export function followResource(catalog, resource, listener) {
  const onFrame = ({ name, data }) => {
    if (data.id === resource.id) (name === "resource.remove" ? listener.gone : listener.show)(data);
  };
  return follow(catalog, resource.type, onFrame, listener);
}

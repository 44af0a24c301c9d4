// A table's columns are `{label, path, kind, description, minor}`. This finds and draws their values.

import { h } from "./dom.js";

export const PAGE_ROWS = 100;
// A larger page would hold up the tab.
export const MAX_ROWS = 1000;

const MOST_FIELD_COLUMNS = 5;
const PLAIN_TYPE = /^(string|int|float|boolean|date|enum|intOrString|dnsLabel\w*|hostname|reference\[.*\])$/;
// Fields that every resource has, and that have a column of their own or say little.
const COMMON = /^(id|type|baseType|name|uuid|state|created|removed|creatorId|transitioning\w*|\w+TS)$/;
const UNITS = [["y", 365 * 86400], ["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

/** Columns for the plain fields of a schema. Those whose values differ most between the rows come first. */
export function fieldColumns(schema, rows) {
  const variety = (name) => new Set(rows.map((row) => row[name]).filter((value) => value || value === 0)).size;
  const columns = Object.entries(schema ? (schema.resourceFields ?? {}) : textFields(rows[0] ?? {}))
    .filter(([name, { type }]) => PLAIN_TYPE.test(type) && !COMMON.test(name) && variety(name))
    .sort(([a], [b]) => variety(b) - variety(a))
    .map(([name, { description }]) => ({ label: name, path: name, description }));
  return columns.map((column, n) => ({ ...column, minor: n >= MOST_FIELD_COLUMNS }));
}

/** What a row shows of its type, when there is no schema. */
function textFields(row) {
  const names = Object.keys(row).filter((name) => /^\w+$/.test(name) && typeof row[name] === "string");
  return Object.fromEntries(names.map((name) => [name, { type: "string" }]));
}

export const valueAt = (row, path) => path.match(/[^.[\]]+/g).reduce((value, step) => value?.[step], row);

export function stateBadge(state) {
  return state && h("span", { class: `state ${state.tone}`, title: state.message || null }, state.name);
}

export function age(time) {
  return typeof time === "string" && h("time", { datetime: time, title: time }, since(time));
}

function since(time) {
  const seconds = Math.max(1, (Date.now() - Date.parse(time)) / 1000);
  const [unit, length] = UNITS.find(([, length]) => seconds >= 2 * length) ?? UNITS.at(-1);
  return Number.isNaN(seconds) ? time : `${Math.floor(seconds / length)}${unit}`;
}

export function refreshAges() {
  for (const element of document.querySelectorAll("time")) element.textContent = since(element.dateTime);
}

// Form controls for a schema's `resourceFields`.

import { h, select } from "./dom.js";

const ONE_LINE = /^(date|dnsLabel\w*|hostname|reference\[.*\])$/;
const NUMBER = /^(int|float)$/;
const TEXT = /^(string|base64|enum|password|intOrString)$/;

/**
 * Controls for the fields that can be set on `occasion`, "create" or "update", starting from `values`.
 * `read` gives what was entered, or throws an Error that names the field.
 */
export function fieldsForm(schema, occasion, values = {}) {
  const offered = Object.entries(schema?.resourceFields ?? {}).filter(([, field]) => field[occasion]);
  const rank = ([name, field]) => (name === "name" ? 0 : field.required ? 1 : isJson(field) ? 3 : 2);
  const controls = offered
    .sort((a, b) => rank(a) - rank(b))
    .map(([name, field]) => ({ name, field, input: control(name, field, values[name], occasion) }))
    .map((each) => ({ ...each, initial: each.input.value }));

  function read({ changedOnly = false, masked = false } = {}) {
    const entered = controls.filter(({ input, initial }) => input.value !== initial || (!changedOnly && initial));
    const valueOf = ({ name, field, input }) =>
      masked && field.type === "password" ? "PASSWORD" : parse(name, field, input.value);
    return Object.fromEntries(entered.map((each) => [each.name, valueOf(each)]));
  }

  const row = ({ name, field, input }) =>
    h(
      "div",
      { class: "field" },
      h("span", {}, h("label", { for: input.id }, name), field.required && h("b", { title: "Required" }, " *")),
      input,
      h("small", {}, [field.type, field.description].filter(Boolean).join(" · ")),
    );
  return { element: h("div", { class: "fields" }, controls.map(row)), read, empty: !controls.length };
}

const isJson = ({ type }) => type !== "boolean" && ![ONE_LINE, NUMBER, TEXT].some((kind) => kind.test(type));

function control(name, field, value, occasion) {
  const { type, options, required } = field;
  const text = (given) =>
    given === undefined || given === null ? "" : isJson(field) ? JSON.stringify(given, null, 2) : `${given}`;
  const attributes = {
    id: `field-${name}`,
    name,
    required: required && occasion === "create" && !text(field.default),
    placeholder: text(field.default) || (isJson(field) && (type.startsWith("array") ? "[]" : "{}")),
    spellcheck: "false",
    autocomplete: type === "password" ? "new-password" : "off",
  };
  if (type === "boolean" || (options?.length && !isJson(field))) {
    const choices = [...new Set([text(value), ...(options ?? ["true", "false"])])];
    const unset = text(field.default) && `Default: ${field.default}`;
    return select(attributes, choices.map((choice) => [choice, choice || unset]), text(value));
  }
  if (NUMBER.test(type)) {
    const range = { min: field.min, max: field.max, step: type === "int" ? 1 : "any" };
    return h("input", { ...attributes, ...range, type: "number", value: text(value) });
  }
  if (type === "password") return h("input", { ...attributes, type });
  if (ONE_LINE.test(type) || name === "name") return h("input", { ...attributes, value: text(value) });
  // A schema does not say which strings hold whole documents, so any may grow.
  return h("textarea", { ...attributes, rows: 1 }, text(value));
}

function parse(name, field, text) {
  if (field.type === "intOrString" && /^\d+$/.test(text)) return Number(text);
  if (TEXT.test(field.type)) return text;
  if (!text.trim()) return null;
  if (ONE_LINE.test(field.type)) return text.trim();
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${name} must be JSON: ${error.message}`);
  }
}

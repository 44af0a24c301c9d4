// Create, edit, delete and actions. A reply's `createTypes`, `links` and `actions` say which are offered.

import { explain, get, JSON_TYPE, jsonRequest, YAML_TYPE } from "./api.js";
import { titleOf } from "./catalog.js";
import { ask, showReply } from "./dialog.js";
import { button, h } from "./dom.js";
import { fieldsForm } from "./fields.js";
import { fieldReference } from "./reference.js";
import { router } from "./router.js";
import { apiOf, isOurs, withParams } from "./urls.js";
import { rearranged } from "./yaml.js";

// What /v1 adds to a Kubernetes object, and what nobody edits.
const ADDED_KEYS = ["id", "type", "links", "actions"];
const ADDED_METADATA = ["managedFields", "fields", "state", "relationships"].map((key) => `metadata.${key}`);
const LEADING_KEYS = ["apiVersion", "kind", "metadata"];

export function operations(page) {
  const { catalog, data, url } = page;
  const offered = (urls) => Object.entries(urls ?? {}).filter(([, target]) => isOurs(target));
  const types = offered(data.createTypes).filter(([id]) => catalog.schemas.has(id));
  const creator = ([id, target]) => {
    const label = types.length > 1 ? `Create ${id}` : "Create";
    const start = () => create(catalog, catalog.schemas.get(id), target, catalog.locate(url).rest[0]);
    return button(label, start, { class: types.length === 1 && "primary" });
  };
  return [
    offered(data.actions).map(([name, target]) => button(name, () => act(page, name, target))),
    types.map(creator),
    isOurs(data.links?.update) && button("Edit", () => edit(page), { class: "primary" }),
    isOurs(data.links?.remove) && button("Delete", () => remove(page), { class: "danger" }),
  ];
}

/** A Kubernetes kind with no field to set is written as text. */
function hasForm(schema, occasion) {
  const fields = schema?.resourceFields;
  return Boolean(fields) && (!schema.attributes?.kind || Object.values(fields).some((field) => field[occasion]));
}

export async function create(catalog, schema, url, namespace = "default") {
  const form = hasForm(schema, "create")
    ? fromFields("POST", url, fieldsForm(schema, "create"))
    : fromText("POST", url, template(schema.attributes, namespace), catalog, schema);
  const reply = await ask({ title: `Create ${titleOf(schema)}`, verb: "Create", ...form });
  if (!reply) return;
  // The reply itself becomes the page, since it may hold what no later read will, such as a token.
  if (reply.data.id && apiOf(reply.data.links?.self)) router.go(reply.data.links.self, { reply });
  else showReply(titleOf(schema), reply);
}

function template({ group, version, kind, namespaced }, namespace) {
  const apiVersion = [group, version].filter(Boolean).join("/");
  const place = namespaced ? `  namespace: ${JSON.stringify(namespace)}\n` : "";
  return `apiVersion: ${apiVersion}\nkind: ${kind}\nmetadata:\n${place}  name: `;
}

async function edit({ catalog, data, schema, title }) {
  const { self, update } = data.links;
  const byFields = hasForm(schema, "update");
  const current = await (byFields ? get(self) : get(withParams(self, { exclude: ADDED_METADATA }), YAML_TYPE));
  if (!current.ok) return router.reload({ warning: explain(current) });
  const form = byFields
    ? fromFields("PUT", update, fieldsForm(schema, "update", current.data), catalog.dialect.updatesMerge)
    : fromText("PUT", update, rearranged(current.data, ADDED_KEYS, LEADING_KEYS), catalog, schema);
  const reply = await ask({ title: `Edit ${title}`, verb: "Save", ...form });
  if (reply) router.reload({ done: `Saved ${title}.`, warning: reply.warning });
}

async function remove({ catalog, data, schema, title }) {
  const reply = await ask({
    title: `Delete ${title}`,
    content: h("p", {}, `Delete the ${schema ? titleOf(schema) : data.type} `, h("b", {}, data.id), "?"),
    verb: "Delete",
    dangerous: true,
    compose: () => ({ method: "DELETE", url: data.links.remove }),
  });
  if (!reply) return;
  const namespace = schema?.attributes?.namespaced ? `/${data.metadata.namespace}` : "";
  const done = reply.status === 204 ? `Deleted ${title}.` : `${title} is being deleted.`;
  router.go(schema?.links.collection ? schema.links.collection + namespace : catalog.root, { done, warning: reply.warning });
}

async function act({ catalog, data, schema, title }, name, url) {
  const declared = schema?.[data.type === "collection" ? "collectionActions" : "resourceActions"]?.[name];
  const fields = fieldsForm(catalog.find(declared?.input), "create");
  const form = fields.empty
    ? { content: h("p", {}, "This action takes no input."), compose: () => ({ method: "POST", url }) }
    : fromFields("POST", url, fields);
  const reply = await ask({ title: `${name}: ${title}`, verb: "Run", ...form });
  if (!reply) return;
  router.reload({ done: `Ran ${name}.`, warning: reply.warning });
  if (reply.data) showReply(`${name}: ${title}`, reply);
}

function fromFields(method, url, { element, read }, changedOnly = false) {
  const compose = () => ({
    ...jsonRequest(method, url, read({ changedOnly })),
    shownBody: JSON.stringify(read({ changedOnly, masked: true })),
  });
  return { content: element, compose };
}

function fromText(method, url, text, catalog, schema) {
  const editor = h("textarea", { class: "editor", "aria-label": "YAML or JSON", spellcheck: "false" }, text);
  if (method === "POST") editor.selectionStart = text.length;
  const compose = () => {
    const body = editor.value;
    return { method, url, body, contentType: body.trimStart().startsWith('{"') ? JSON_TYPE : YAML_TYPE };
  };
  return { content: [editor, fieldReference(catalog, schema)], compose };
}

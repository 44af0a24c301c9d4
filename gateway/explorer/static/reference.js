// The documentation of a Kubernetes kind's fields, beside its editor.

import { explain, get } from "./api.js";
import { disclosure, h, notice } from "./dom.js";

export function fieldReference(catalog, schema) {
  const definitions = catalog.schemas.get("schemaDefinition");
  if (!definitions || !schema) return null;
  const load = async () => {
    const reply = await get(`${catalog.root}/${definitions.pluralName}/${schema.id}`);
    return reply.ok ? model(reply.data.definitions, reply.data.definitionType) : notice("error", explain(reply));
  };
  return h("div", { class: "reference" }, disclosure("Field reference", load));
}

function model(definitions, name) {
  const entry = ([key, { type, subtype, description, required }]) => {
    const inner = subtype ?? type;
    const nested = Object.hasOwn(definitions, inner);
    const kind = [subtype && `${type} of`, nested ? "object" : inner, required && "(required)"].filter(Boolean);
    const content = () => h("div", {}, h("p", {}, description), nested && model(definitions, inner));
    return disclosure([h("code", {}, key), " ", h("small", {}, kind.join(" "))], content);
  };
  return h("div", { class: "branch" }, Object.entries(definitions[name].resourceFields ?? {}).map(entry));
}

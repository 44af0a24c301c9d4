// The types of one API root, from its schemas, and their counts where it has any.

import { get } from "./api.js";
import { coalesced, subscribe } from "./socket.js";
import { apiOf, base, withoutQuery } from "./urls.js";
import * as v1 from "./v1.js";
import * as v3 from "./v3.js";

/** Fires `schemas` and `counts` when those change. */
export class Catalog extends EventTarget {
  schemas = new Map();
  counts = {};
  #text = "";
  #outer;

  /** Without a URL it stays empty. */
  constructor(url) {
    super();
    this.url = url;
    this.root = url ? url.replace(/\/schemas$/, "") : `${base}/v1`;
    const { version, cluster } = apiOf(this.root);
    this.version = version;
    this.cluster = cluster;
    this.dialect = { v1, v3 }[version];
  }

  async load() {
    // The root of a cluster or a project is itself a resource, whose schema belongs to /v3.
    if (this.root.startsWith(`${base}/v3/`)) this.#outer = await new Catalog(`${base}/v3/schemas`).load();
    const reply = this.url && (await get(this.url));
    const text = reply?.ok ? JSON.stringify(reply.data.data) : this.#text;
    if (text !== this.#text) {
      this.#text = text;
      this.schemas = new Map(reply.data.data.map((schema) => [schema.id, schema]));
      this.dispatchEvent(new Event("schemas"));
    }
    return this;
  }

  /** Keeps schemas and counts current until the function that it gives is called. */
  follow() {
    if (!this.schemas.has("count")) return () => {};
    const reload = coalesced(() => this.load());
    const watches = [{ resourceType: "count" }, { resourceType: "schema" }];
    return subscribe(`${this.root}/subscribe`, watches, ({ resourceType, data }) => {
      if (resourceType === "schema") reload();
      else if (data.counts) {
        Object.assign(this.counts, data.counts);
        this.dispatchEvent(new Event("counts"));
      }
    });
  }

  /** The catalog that has a type: this one or, for the type of its root, that of /v3. */
  owning(id) {
    return this.schemas.has(id) ? this : this.#outer?.owning(id);
  }

  find(id) {
    return this.owning(id)?.schemas.get(id);
  }

  /** What a URL addresses, as `{schema, rest}`: `rest` holds the segments after the type. */
  locate(url) {
    // Under /v3, a root has two spellings.
    const path = withoutQuery(url).replace(/(\/v3\/(?:cluster|project))s(?=\/[^/]+\/)/, "$1");
    const inside = `${path}/`.startsWith(`${this.root}/`);
    const [type, ...rest] = inside ? path.slice(this.root.length + 1).split("/") : [];
    const named = (key) => this.schemas.values().find((schema) => schema[key]?.toLowerCase() === type?.toLowerCase());
    return { schema: type ? (named("id") ?? named("pluralName")) : undefined, rest };
  }

  /** The URL, with a page size that suits a table if it is a collection's. */
  paged(url) {
    const { schema, rest } = this.locate(url);
    return schema && rest.length <= (schema.attributes?.namespaced ? 1 : 0) ? this.dialect.paged(url) : url;
  }

  summary(id) {
    const summary = this.counts[id]?.summary;
    return summary && { count: 0, errors: 0, transitioning: 0, ...summary };
  }
}

export const titleOf = (schema) => schema.attributes?.kind ?? schema.id;

export function canList(schema) {
  const listable = schema.attributes?.verbs?.includes("list") ?? schema.id !== "subscribe";
  return Boolean(listable && schema.links?.collection && schema.collectionMethods?.includes("GET"));
}

export const canCreate = (schema) => Boolean(schema.links?.collection && schema.collectionMethods?.includes("POST"));

// The main area: what one reply holds, the operations that it offers, and its live updates.

import { explain, get, YAML_TYPE } from "./api.js";
import { canList, titleOf } from "./catalog.js";
import { CollectionView } from "./collection.js";
import { stateBadge } from "./columns.js";
import { curlLine } from "./curl.js";
import { facts, overview } from "./details.js";
import { afterClick, button, fill, h, notice } from "./dom.js";
import { jsonTree } from "./json.js";
import { operations } from "./operations.js";
import { router } from "./router.js";
import { withoutQuery } from "./urls.js";
import { yamlView } from "./yaml.js";

export class Page {
  #visit;
  #data;
  #gone = false;
  #tab;
  #table;
  #folds;
  #unfollow;
  #drawing = 0;
  #heading = h("header");
  #notices = h("div");
  #facts = h("div");
  #tabs = h("div", { class: "tabs", role: "group", "aria-label": "View" });
  #liveState = h("span", { class: "faint", role: "status" });
  #live = h("input", { type: "checkbox", role: "switch", id: "live", checked: localStorage.live === "true" });
  #switch = h("span", { class: "live" }, this.#liveState, h("label", {}, this.#live, "Live"));
  #curl = h("div");
  #body = h("div");
  element = h(
    "main",
    { tabindex: -1 },
    [this.#heading, this.#notices, this.#curl, this.#facts],
    h("div", { class: "bar" }, this.#tabs, this.#switch),
    this.#body,
  );

  constructor() {
    this.#live.addEventListener("change", () => {
      localStorage.live = this.#live.checked;
      this.#follow();
    });
  }

  /** `visit` is what the router gives. */
  show(visit) {
    const moved = withoutQuery(visit.url) !== withoutQuery(this.#visit?.url ?? "");
    if (moved) {
      if (visit.reply.data.type === "collection" || this.#tab !== "YAML") this.#tab = null;
      this.#table = new CollectionView();
      this.#folds = new Map();
      this.element.scrollTo(0, 0);
    }
    this.#visit = visit;
    this.#take(visit.reply.data);
    this.#follow();
    if (moved && document.activeElement === document.body) this.element.focus();
  }

  /** Draws again what depends on the counts. */
  recount() {
    if (this.#body.querySelector(".tiles")) fill(this.#body, overview(this.#context()));
    else if (this.#table.element.isConnected) this.#table.drawControls();
  }

  #take(data, gone = false) {
    this.#data = data;
    this.#gone = gone;
    this.draw();
  }

  #context() {
    const { url, catalog, reply } = this.#visit;
    const data = this.#data;
    const collection = reply.ok && data.type === "collection" && Array.isArray(data.data);
    const schema = reply.ok ? catalog.find(collection ? data.resourceType : data.type) : catalog.locate(url).schema;
    const root = reply.ok && withoutQuery(url) === catalog.root;
    const name = !collection && reply.ok && catalog.dialect.nameOf(data);
    const kind = schema ? titleOf(schema) : (data.resourceType ?? data.code ?? data.type ?? "Reply");
    const title = String(name || (root ? "API root" : kind));
    return { url, catalog, data, schema, collection, root, title };
  }

  draw() {
    const { reply, done, warning } = this.#visit;
    const page = this.#context();
    const { catalog, data, schema, collection, title } = page;
    const resource = reply.ok && !collection && typeof data === "object";
    const state = resource && catalog.dialect.stateOf(data);
    document.title = `${title} · Drover`;
    fill(
      this.#heading,
      h("div", {}, trail(page), h("h1", {}, h("span", {}, title), stateBadge(state))),
      h("div", { class: "buttons" }, reply.ok && !this.#gone && operations(page), button("Reload", () => router.reload())),
      collection && schema?.description && !page.root && h("p", { title: schema.description }, schema.description),
    );
    fill(
      this.#notices,
      done && notice("good", done),
      [warning, reply.warning].map((text) => text && notice("warning", text)),
      !reply.ok && notice("error", explain(reply)),
      this.#gone && notice("warning", `${title} has been deleted. This is how it last was.`),
      state?.message && notice(state.tone, state.message),
    );
    fill(this.#facts, resource && facts(page));
    this.#switch.hidden = !this.#followable(page);
    this.#drawBody(page);
  }

  async #drawBody(page) {
    const { reply, url, catalog } = this.#visit;
    const tabs = [
      page.root && catalog.schemas.has("count") && "Overview",
      page.collection && "Table",
      typeof page.data === "object" ? "JSON" : "Text",
      reply.ok && typeof page.data === "object" && "YAML",
    ].filter(Boolean);
    const tab = tabs.includes(this.#tab) ? this.#tab : tabs[0];
    if (reply.ok) this.#tab = tab;
    const choose = (name) => {
      this.#tab = name;
      this.#drawBody(this.#context());
    };
    fill(this.#tabs, tabs.map((name) => button(name, () => choose(name), { "aria-pressed": `${name === tab}` })));
    const request = tab === "YAML" ? { url, accept: YAML_TYPE } : reply.request;
    fill(this.#curl, curlLine(request));

    const turn = ++this.#drawing;
    if (tab === "Table") {
      this.#table.show(page);
      if (!this.#table.element.isConnected) fill(this.#body, this.#table.element);
    } else if (tab === "Overview") fill(this.#body, overview(page));
    else if (tab === "JSON") fill(this.#body, jsonTree(page.data, this.#folds));
    else if (tab === "Text") fill(this.#body, yamlView(page.data));
    else if (!this.#gone) {
      const yaml = await get(url, YAML_TYPE);
      if (turn === this.#drawing) fill(this.#body, yaml.ok ? yamlView(yaml.data) : notice("error", explain(yaml)));
    }
  }

  #followable({ catalog, data, schema, collection, root, url }) {
    const owner = catalog.owning(schema?.id);
    if (!this.#visit.reply.ok || !owner || (root && owner === catalog) || !canList(schema)) return false;
    const watchable = schema.attributes?.verbs?.includes("watch") ?? true;
    return watchable && (collection ? catalog.locate(url).schema === schema : Boolean(data.id));
  }

  #follow() {
    this.#unfollow?.();
    this.#unfollow = null;
    this.#liveState.textContent = "";
    delete this.#switch.dataset.connected;
    const visit = this.#visit;
    const page = this.#context();
    // The reply to a write may hold a value that is shown only once, which an update would replace.
    const once = visit.reply.request.method && Object.values(page.schema?.resourceFields ?? {}).some((f) => f.writeOnly);
    if (!this.#live.checked || !this.#followable(page)) return;
    if (once) {
      this.#liveState.textContent = "Paused until you reload";
      return;
    }
    // A read that an event or another read has overtaken holds an older state.
    let turn = 0;
    const later = (update) => {
      turn++;
      return afterClick().then(() => visit === this.#visit && update());
    };
    const listener = {
      show: (data) => later(() => this.#take(data)),
      gone: () => later(() => this.#take(this.#data, true)),
      reload: async () => {
        const own = ++turn;
        const reply = await get(visit.url);
        if (own !== turn) return;
        if (reply.ok) listener.show(reply.data);
        else if (reply.status === 404) listener.gone();
      },
      onState: (problem) => {
        this.#liveState.textContent = problem;
        this.#switch.dataset.connected = !problem;
      },
    };
    const { catalog, url, data } = page;
    this.#unfollow = page.collection
      ? catalog.dialect.followCollection(catalog, url, data, listener)
      : catalog.dialect.followResource(catalog.owning(page.schema.id), data, listener);
  }
}

/** A link for each level of the URL's path, from the API's root down. */
function trail({ catalog, url }) {
  const top = catalog.version === "v1" ? catalog.root : catalog.root.replace(/\/v3\/.*/, "/v3");
  const { schema, rest } = catalog.locate(url);
  const collection = schema && canList(schema) && schema.links.collection;
  const steps = [
    [top, catalog.version],
    top !== catalog.root && [catalog.root, decodeURIComponent(catalog.root.split("/").at(-1))],
    collection && [collection, schema.pluralName],
    collection && schema.attributes?.namespaced && rest[0] && [`${collection}/${rest[0]}`, rest[0]],
  ].filter(Boolean);
  const links = steps.map(([href, label]) => h("a", { href, "data-key": `trail ${href}` }, label));
  return h("nav", { class: "trail", "aria-label": "Breadcrumbs" }, links);
}

// The bar above every page: the API and cluster switches, the theme, and the way out.

import { explain, get, send } from "./api.js";
import { canList } from "./catalog.js";
import { button, fill, h, select } from "./dom.js";
import { showShortcuts } from "./keyboard.js";
import { router } from "./router.js";
import { toggleTheme } from "./theme.js";
import { base, clusterRoot } from "./urls.js";

export class TopBar {
  #visit;
  #clusters;
  #switches = h("div", { class: "controls" });
  element = h(
    "header",
    { class: "topbar" },
    h("a", { class: "brand", href: `${base}/v1` }, "Drover"),
    this.#switches,
    button("Keys", showShortcuts, { class: "quiet" }),
    button("Theme", toggleTheme, { class: "quiet" }),
    button("Log out", logOut, { class: "quiet" }),
  );

  async show(visit) {
    const arrived = visit.catalog !== this.#visit?.catalog;
    this.#visit = visit;
    if (!arrived) return;
    this.#draw();
    if (visit.catalog.version !== "v1" || !visit.catalog.url) return;
    const reply = await get(`${base}/v1/management.cattle.io.clusters?sort=spec.displayName`);
    if (reply.ok) this.#clusters = reply.data.data.map(({ id, spec }) => [id, spec?.displayName || id]);
    this.#draw();
  }

  #draw() {
    const { version, cluster } = this.#visit.catalog;
    const link = (name) => h("a", { href: `${base}/${name}`, "aria-current": name === version && "true" }, `/${name}`);
    const known = this.#clusters ?? [];
    const choices = known.some(([id]) => id === cluster) ? known : [[cluster, cluster], ...known];
    const attributes = { id: "cluster", "data-key": "cluster", onchange: ({ target }) => this.#enter(target.value) };
    fill(
      this.#switches,
      h("nav", { class: "tabs", "aria-label": "API" }, link("v1"), link("v3")),
      version === "v1" && [h("label", { for: "cluster" }, "Cluster"), select(attributes, choices, cluster)],
    );
  }

  /** Opens the same type in another cluster, if it is there. */
  async #enter(cluster) {
    const { catalog, url } = this.#visit;
    const other = await router.catalogAt(`${clusterRoot(cluster)}/schemas`);
    const schema = other.schemas.get(catalog.locate(url).schema?.id);
    router.go(schema && canList(schema) ? schema.links.collection : other.root);
  }
}

async function logOut() {
  const reply = await send({ method: "POST", url: `${base}/v1/logout` });
  if (reply.ok) location.reload();
  else router.reload({ warning: `You are still logged in. ${explain(reply)}` });
}

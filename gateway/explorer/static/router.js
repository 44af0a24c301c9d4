// Moves between API URLs without loading the page again. The address bar always holds the URL of what is shown.

import { get } from "./api.js";
import { Catalog } from "./catalog.js";
import { apiOf, withParams } from "./urls.js";

class Router {
  #catalog;
  #show;
  #turn = 0;

  /** `show` gets `{url, catalog, reply, done, warning}`. `reply` is the one that came with the page. */
  start(show, reply) {
    this.#show = show;
    addEventListener("popstate", () => this.go(location.href, { replace: true }));
    addEventListener("click", (event) => {
      const href = event.target.closest("a")?.href;
      const plain = !(event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
      if (plain && apiOf(href)) {
        event.preventDefault();
        this.go(href);
      }
    });
    return this.go(location.href, { replace: true, reply });
  }

  reload(notes = {}) {
    return this.go(location.href, { replace: true, ...notes });
  }

  /** `reply` is the URL's answer, if it is already at hand. */
  async go(target, { replace = false, reply, ...notes } = {}) {
    const turn = ++this.#turn;
    document.body.ariaBusy = "true";
    const api = apiOf(target);
    // A /v3 URL does not tell which root it is under. Its reply does.
    let catalog = api?.version === "v1" ? await this.catalogAt(`${api.root}/schemas`) : this.#catalog;
    const asked = withParams(target, { _format: null });
    const url = catalog?.paged(asked) ?? asked;
    if (!reply || url !== asked) reply = await get(url);
    if (api?.version !== "v1") catalog = await this.catalogAt(reply.schemas || (api && `${api.root}/schemas`));
    if (turn !== this.#turn) return;
    if (reply.ok && catalog.paged(url) !== url) {
      this.#catalog = catalog;
      return this.go(url, { replace, ...notes });
    }

    document.body.ariaBusy = null;
    history[replace || url === location.href ? "replaceState" : "pushState"](null, "", url);
    this.#catalog = catalog;
    this.#show({ url, catalog, reply, ...notes });
  }

  catalogAt(url) {
    return this.#catalog?.url === url && this.#catalog.schemas.size ? this.#catalog : new Catalog(url).load();
  }
}

export const router = new Router();

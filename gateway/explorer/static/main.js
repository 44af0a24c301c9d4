// Starts the explorer from the globals of its page: `data` is the URL's reply, and `schemas` its schemas' URL.

import { session } from "./api.js";
import { refreshAges } from "./columns.js";
import { afterClick, button, fill } from "./dom.js";
import { listenToKeys } from "./keyboard.js";
import { showLogin } from "./login.js";
import { Page } from "./page.js";
import { router } from "./router.js";
import { Sidebar } from "./sidebar.js";
import { applyTheme } from "./theme.js";
import { TopBar } from "./topbar.js";

const AGE_REFRESH_MS = 5000;

function explore(reply) {
  const [topBar, sidebar, page] = [new TopBar(), new Sidebar(), new Page()];
  const redrawing = (draw) => () => afterClick().then(() => [sidebar, page].forEach(draw));
  let catalog, unfollow;

  // No control can be used before there is a page for it to act on.
  function mount() {
    const skip = button("Skip to the content", () => page.element.focus(), { class: "skip" });
    fill(document.body, skip, topBar.element, sidebar.element, page.element);
    listenToKeys(session.signal);
  }

  function show(visit) {
    if (session.signal.aborted) return;
    if (!catalog) mount();
    if (visit.catalog !== catalog) {
      unfollow?.();
      catalog = visit.catalog;
      catalog.addEventListener("schemas", redrawing((part) => part.draw()));
      catalog.addEventListener("counts", redrawing((part) => part.recount()));
      unfollow = catalog.follow();
    }
    topBar.show(visit);
    sidebar.show(catalog, catalog.locate(visit.url).schema);
    page.show(visit);
  }

  session.signal.addEventListener("abort", showLogin);
  setInterval(refreshAges, AGE_REFRESH_MS);
  router.start(show, reply);
}

const { data, schemas } = window;
const status = data.type === "error" ? Number(data.status) : 200;
applyTheme();
if (status === 401) showLogin();
else explore({ request: { url: location.href }, ok: status === 200, status, data, schemas });

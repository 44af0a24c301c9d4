// The login page. Once there is a session, the URL in the address bar is loaded again.

import { explain, get, jsonRequest, send } from "./api.js";
import { fill, h, notice } from "./dom.js";
import { base, withParams } from "./urls.js";

export async function showLogin() {
  const reply = await get(`${base}/v1-public/authproviders`);
  const providers = reply.ok ? reply.data.data : [];
  const local = providers.find(({ type }) => type === "localProvider");
  const singleSignOn = providers.filter(({ links }) => /^https?:\/\//.test(links?.login));
  const problem = h("div", {}, !reply.ok && notice("error", explain(reply)));
  const username = h("input", { autocomplete: "username", autocapitalize: "off", required: true });
  const password = h("input", { type: "password", autocomplete: "current-password", required: true });

  async function onsubmit(event) {
    event.preventDefault();
    const attempt = { type: local.type, username: username.value, password: password.value, responseType: "cookie" };
    const answer = await send(jsonRequest("POST", `${base}/v1-public/login`, attempt));
    if (answer.ok) return location.reload();
    fill(problem, notice("error", answer.status === 401 ? "The username or password is wrong." : explain(answer)));
    password.select();
  }

  const returnTo = location.pathname + location.search;
  const link = ({ id, name, links }) =>
    h("a", { class: "button", href: withParams(links.login, { returnTo }) }, `Log in with ${name ?? id}`);
  const form = h(
    "form",
    { class: "card", onsubmit },
    h("h1", { class: "brand" }, "Drover"),
    h("p", { class: "faint" }, "Log in to explore the API."),
    local && [
      h("label", {}, "Username", username),
      h("label", {}, "Password", password),
      h("button", { class: "primary" }, "Log in"),
    ],
    problem,
    singleSignOn.map(link),
  );
  document.title = "Log in · Drover";
  fill(document.body, h("main", { class: "login" }, form));
  username.focus();
}

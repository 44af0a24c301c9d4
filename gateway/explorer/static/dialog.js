// The dialog in which a request that changes something is composed, previewed and sent.

import { explain, send } from "./api.js";
import { curlLine } from "./curl.js";
import { button, copyable, fill, h, notice } from "./dom.js";
import { jsonTree } from "./json.js";

/**
 * `compose` gives the request as the form now stands, and may throw. A refusal stays in the dialog, with what
 * was typed. Resolves to the reply, or to null if the dialog is closed first.
 */
export function ask({ title, content, verb, dangerous = false, compose }) {
  const { promise, resolve } = Promise.withResolvers();
  const preview = h("div");
  const problem = h("div");
  const submit = h("button", { class: dangerous ? "danger" : "primary" }, verb);
  const cancel = button("Cancel", () => dialog.close(), { autofocus: dangerous });

  function attempt(onError) {
    try {
      return compose();
    } catch (error) {
      onError(error.message);
      return null;
    }
  }

  function oninput() {
    const request = attempt((message) => fill(preview, notice("warning", message)));
    if (request) fill(preview, curlLine(request));
  }

  async function onsubmit(event) {
    event.preventDefault();
    const request = !submit.ariaBusy && attempt((message) => fill(problem, notice("error", message)));
    if (!request) return;
    submit.ariaBusy = "true";
    const reply = await send(request);
    submit.ariaBusy = null;
    if (reply.ok) {
      resolve(reply);
      dialog.close();
    } else {
      fill(problem, notice("error", explain(reply)));
      form.querySelector(`[name="${CSS.escape(reply.data.fieldName)}"]`)?.focus();
    }
  }

  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit();
  const footer = h("footer", {}, problem, preview, h("div", { class: "buttons" }, cancel, submit));
  const form = h("form", { oninput, onsubmit, onkeydown }, h("div", { class: "content" }, content), footer);
  oninput();
  const dialog = open(title, form);
  dialog.addEventListener("close", () => resolve(null));
  return promise;
}

/** Shows a reply that has no page of its own. Long texts in it, such as a kubeconfig, are ready to copy. */
export function showReply(title, { status, data, warning }) {
  const texts = Object.entries(typeof data === "object" ? data : { reply: data })
    .filter(([, value]) => typeof value === "string" && (value === data || value.includes("\n") || value.length > 60))
    .map(([name, value]) => [h("h3", {}, name), copyable(value)]);
  const notices = [notice("good", `Done: ${status}`), warning && notice("warning", warning)];
  showDialog(title, [notices, texts, typeof data === "object" && jsonTree(data)]);
}

export function showDialog(title, content) {
  const close = button("Close", () => dialog.close(), { class: "primary", autofocus: true });
  const dialog = open(title, [
    h("div", { class: "content" }, content),
    h("footer", {}, h("div", { class: "buttons" }, close)),
  ]);
}

function open(title, content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, h("h2", {}, title), content);
  dialog.addEventListener("click", ({ target }) => target.closest("a") && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

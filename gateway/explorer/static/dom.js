// Builds elements. Whatever is not a node becomes text, so no data is ever parsed as markup.

/** `h("a", {href, onclick}, "text", child)`. Attributes and children that are false or missing are left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity).filter(present)) element.append(child);
  return element;
}

/** Replaces an element's children. The focus passes to the new child with the same `data-key`. */
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...children.flat(Infinity).filter(present));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

const present = (value) => value !== undefined && value !== null && value !== false;

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", "data-key": label, onclick, ...attributes }, label);
}

/** `choices` are pairs of a value and its label. */
export function select(attributes, choices, chosen) {
  const options = choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", attributes, options);
}

export function notice(tone, ...children) {
  return h("p", { class: `notice ${tone}`, role: tone === "error" ? "alert" : "status" }, children);
}

/** Text to be pasted elsewhere. Browsers offer the clipboard only on HTTPS and loopback. */
export function copyable(text, attributes = {}) {
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  };
  const code = h("pre", { tabindex: 0, ...attributes }, text);
  return h("div", { class: "copyable" }, code, navigator.clipboard && button("Copy", copy));
}

/** A `details` element whose content is made when it is first opened. */
export function disclosure(summary, content, open = false) {
  const details = h("details", { open }, h("summary", {}, summary));
  const make = async () => details.append(await content());
  if (open) details.append(content());
  else details.addEventListener("toggle", make, { once: true });
  return details;
}

let released = Promise.resolve();
addEventListener("pointerdown", ({ button }) => {
  // The context menu swallows the release of any other button.
  if (button !== 0) return;
  released = new Promise((resolve) => {
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => setTimeout(resolve), { once: true });
  });
});

/** Waits out a click in progress, which would be lost if its element were replaced. */
export const afterClick = () => released;

export const number = (n) => n.toLocaleString("en");

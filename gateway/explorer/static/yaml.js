// Shows and trims the block-style YAML that Drover writes. The explorer neither writes nor parses YAML itself.

import { button, h, number } from "./dom.js";
import { isOurs } from "./urls.js";

const LINES_AT_A_TIME = 3000;
const LINE = /^([ -]*)(?:([^\s:'"]+):(?= |$))?( *)(.*)$/s;

export function yamlView(text) {
  return h("pre", { class: "code yaml" }, linesFrom(text.trimEnd().split("\n"), 0));
}

function linesFrom(lines, start) {
  const end = start + LINES_AT_A_TIME;
  const more = ({ target }) => target.replaceWith(linesFrom(lines, end));
  const rest = end < lines.length && button(`${number(lines.length - end)} more lines`, more);
  return h("span", {}, lines.slice(start, end).map(line), rest);
}

function line(text) {
  const [, indent, key, gap, value] = LINE.exec(text);
  const kind = /^(true|false|null|-?[\d.]+|\{\}|\[\]|\|[-+]?)$/.test(value) ? "literal" : "string";
  const shown = isOurs(value) ? h("a", { href: value }, value) : h("span", { class: kind }, value);
  return [indent, key && [h("span", { class: "key" }, key), ":"], gap, shown, "\n"];
}

/** The document without some of its top-level keys, and with others moved to the top. */
export function rearranged(text, dropped, leading) {
  const blocks = text.split(/(?<=\n)(?!\s|-\s)/).map((block) => [block.slice(0, block.indexOf(":")), block]);
  const rank = ([key]) => (leading.includes(key) ? leading.indexOf(key) : leading.length);
  const kept = blocks.filter(([key]) => !dropped.includes(key)).sort((a, b) => rank(a) - rank(b));
  return kept.map(([, block]) => block).join("");
}

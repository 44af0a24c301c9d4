// The shell command that repeats a request.

import { JSON_TYPE } from "./api.js";
import { copyable } from "./dom.js";

const quote = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

export function curlLine({ url, method = "GET", accept = JSON_TYPE, contentType, body, shownBody = body }) {
  const words = [
    // Without -g, curl reads brackets and braces as patterns.
    ...(/[[\]{}]/.test(url) ? ["-g"] : []),
    ...(method === "GET" ? [] : ["-X", method]),
    ...(accept === JSON_TYPE ? [] : ["-H", `Accept: ${accept}`]),
    url,
    ...(body === undefined ? [] : ["-H", `Content-Type: ${contentType}`, "--data-raw", shownBody]),
  ];
  return copyable(`curl -H "Authorization: Bearer $TOKEN" ${words.map(quote).join(" ")}`, { class: "curl" });
}

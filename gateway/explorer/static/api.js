// Sends requests with the browser's session. A request is `{url, method, accept, contentType, body}`.

import { isOurs } from "./urls.js";

export const JSON_TYPE = "application/json";
export const YAML_TYPE = "application/yaml";

/** Aborted once Drover no longer knows the session. */
export const session = new AbortController();

export const jsonRequest = (method, url, value) => ({
  method,
  url,
  contentType: JSON_TYPE,
  body: JSON.stringify(value),
});

/**
 * Gives `{request, ok, status, data, warning, schemas}` and never throws: a failure's `data` is an error in the
 * API's own shape. `data` is text if the reply is not JSON.
 */
export async function send(request) {
  const { url, method = "GET", accept = JSON_TYPE, contentType, body } = request;
  if (!isOurs(url)) return failure(request, 0, "Refused", "this URL is not one of Drover's");
  const headers = { Accept: accept };
  if (contentType) headers["Content-Type"] = contentType;
  if (method !== "GET") headers["X-API-CSRF"] = /(?:^|; )CSRF=([^;]*)/.exec(document.cookie)?.[1] ?? "";
  try {
    const response = await fetch(url, { method, headers, body });
    const { ok, status } = response;
    if (status === 401) session.abort();
    const text = await response.text();
    const data = text && response.headers.get("content-type")?.includes(JSON_TYPE) ? JSON.parse(text) : text;
    const schemas = response.headers.get("x-api-schemas");
    if (!ok && !data.message) return failure(request, status, "Error", data || "there is nothing at this URL");
    return { request, ok, status, data, schemas, warning: response.headers.get("warning")?.replaceAll("299 - ", "") };
  } catch (error) {
    return failure(request, 0, "Unreachable", `Drover did not answer (${error.message})`);
  }
}

export const get = (url, accept) => send({ url, accept });

function failure(request, status, code, message) {
  return { request, ok: false, status, data: { type: "error", status, code, message } };
}

export const explain = ({ status, data }) => `${status || ""} ${data.code ?? data.reason}: ${data.message}`.trim();

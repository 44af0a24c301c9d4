// What the explorer knows of Drover's URLs without asking.

/** What Drover's links start with. This file is served from <base>/api-ui/<version>/. */
export const base = new URL("../..", import.meta.url).href.replace(/\/$/, "");

const API = /^(?:(\/k8s\/clusters\/([^/?#]+))?\/v1|\/v3)(?=[/?#]|$)/;

/** What follows the base, or null for anything that is not a URL of Drover's. */
function below(url) {
  const normal = typeof url === "string" && /^https?:\/\/\S+$/.test(url) && URL.parse(url)?.href;
  return normal && normal.startsWith(`${base}/`) ? normal.slice(base.length) : null;
}

/** Objects can hold any text, so only these URLs become links or get requests. */
export const isOurs = (url) => below(url) !== null;

/** The API that a URL belongs to, as `{root, version, cluster}`, if it is /v1 or /v3. */
export function apiOf(url) {
  const match = API.exec(below(url) ?? "");
  return match && { root: base + match[0], version: match[0].slice(-2), cluster: match[2] ?? "local" };
}

export const clusterRoot = (id) => `${base}${id === "local" ? "" : `/k8s/clusters/${encodeURIComponent(id)}`}/v1`;

export const paramsOf = (url) => new URL(url).searchParams;

export const withoutQuery = (url) => url.replace(/[?#].*/s, "").replace(/\/$/, "");

/** `changes` maps a parameter to its new value, to several, or to null for none. */
export function withParams(url, changes) {
  const changed = new URL(url);
  for (const [name, values] of Object.entries(changes)) {
    changed.searchParams.delete(name);
    for (const value of [values ?? []].flat()) changed.searchParams.append(name, value);
  }
  return changed.href;
}

/** A /v1 id, which is a name or a namespace and a name, as the end of a URL. */
export const idPath = (id) => id.split("/").map(encodeURIComponent).join("/");

// The page's state lives in the address, as #/view?name=value, so any view can be bookmarked or sent.

import { parse, stringify } from "./json.js";

export function currentRoute() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)(.*)/s);
  return { view, params: new URLSearchParams(query) };
}

/** A query string. Lists repeat their name, other objects are JSON, and what is empty is left out. */
export function queryString(params) {
  const query = new URLSearchParams();
  for (const [name, given] of Object.entries(params)) {
    for (const value of [given].flat()) {
      const text = typeof value === "object" ? stringify(value ?? {}) : String(value ?? "");
      if (text !== (typeof value === "object" ? "{}" : "")) query.append(name, text);
    }
  }
  return query.size ? `?${query}` : "";
}

export const href = (view, params = {}) => `#/${view}${queryString(params)}`;

export function jsonParam(params, name) {
  try {
    return parse(params.get(name) ?? "{}") ?? {};
  } catch {
    throw new Error(`This address is damaged: its “${name}” cannot be read.`);
  }
}

/** Records a change that the view has drawn itself. With `step`, the Back button undoes it. */
export function remember(changes, { step = false } = {}) {
  const { view, params } = currentRoute();
  history[step ? "pushState" : "replaceState"](null, "", href(view, { ...Object.fromEntries(params), ...changes }));
}

export const go = (view, params) => location.assign(href(view, params));
export const redirect = (view, params) => location.replace(href(view, params));
export const onNavigate = (show) => addEventListener("hashchange", show);
export const refresh = () => dispatchEvent(new HashChangeEvent("hashchange"));

// The service's public API. Everything goes through fetch, since links and EventSource cannot send the key.

import { askForKey, storedKey } from "../ui/key.js";
import { h } from "./dom.js";
import { parse, stringify } from "./json.js";
import { queryString } from "./route.js";

/** The service's refusal: its `code`, and members such as `field` and `option`. */
class Problem extends Error {
  name = "Problem";

  constructor(members) {
    super(members.detail);
    this.members = members;
  }
}

function unreachable(error) {
  if (error.name === "AbortError") throw error;
  throw new Problem({ code: "unavailable", detail: "The service does not answer. Is it still running?" });
}

async function send(method, path, { query = {}, json, file, signal } = {}) {
  const url = `v1/${path.map(encodeURIComponent).join("/")}${queryString(query)}`;
  for (;;) {
    const key = storedKey();
    const headers = { "Content-Type": file ? "application/octet-stream" : "application/json" };
    if (key) headers.Authorization = `Bearer ${key}`;
    const response = await fetch(url, { method, headers, body: file ?? stringify(json), signal }).catch(unreachable);
    if (response.ok) return response;
    if (response.status === 401) await askForKey(key);
    else throw new Problem(await response.json().catch(() => ({ detail: `The service said ${response.status}.` })));
  }
}

/** `path` is a list of steps after /v1. The options are `query`, `json` or `file`, and `signal`. */
export async function call(method, path, options) {
  const response = await send(method, path, options);
  return parse((await response.text().catch(unreachable)) || "null");
}

export const get = (path, signal, query) => call("GET", path, { signal, query });
export const post = (path, json, signal) => call("POST", path, { json, signal });

/** Yields the data of each server-sent event. */
export async function* events(path, signal) {
  const reader = (await send("GET", path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read().catch(unreachable)).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield parse(line.slice("data:".length));
  }
}

/** Saves the answer as a file. */
export async function download(filename, method, path, options) {
  const response = await send(method, path, options);
  // Under its own type, an SVG opened from this address would count as part of the page.
  const url = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  h("a", { href: url, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

// The API key. It is kept for this tab alone, and never enters the address.

import { h } from "../lib/dom.js";
import { field } from "./controls.js";
import { ask } from "./dialog.js";
import { failure } from "./feedback.js";

const ITEM = "tallytree.key";
let asking = null;

export const storedKey = () => sessionStorage.getItem(ITEM);
export const forgetKey = () => sessionStorage.removeItem(ITEM);

/** Resolves once there is another key to try. Requests that are refused together share one dialog. */
export async function askForKey(refused) {
  if (storedKey() !== refused) return;
  await (asking ??= prompt(refused).finally(() => (asking = null)));
}

async function prompt(refused) {
  const input = h("input", { name: "key", type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
  const body = [
    h("p.muted", "Whoever runs this service has the key. It is kept until you close this tab."),
    field("API key", input),
    refused !== null && failure(new Error("That key was not accepted.")),
  ];
  const form = await ask("This service needs a key", body, "Continue", { required: true });
  if (form) sessionStorage.setItem(ITEM, form.get("key").trim());
}

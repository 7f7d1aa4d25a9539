// What the page shows in place of content: loading, nothing, failure.

import { h } from "../lib/dom.js";
import { href, refresh } from "../lib/route.js";
import { icon } from "./icons.js";

const TOAST_MILLISECONDS = { done: 4000, failure: 12_000 };

/** The service's own sentences, which name a setting in backticks. */
export const prose = (text) => text.split(/`(\w+)`/).map((part, place) => (place % 2 ? h("code", part) : part));

export const spinner = () => h("span.spinner", { role: "progressbar", "aria-label": "Working" });
export const loading = () => h("div.loading", spinner());
export const failure = (error) => h("div.failure", { role: "alert" }, icon("warning"), h("p", prose(error.message)));

export function empty(symbol, title, text, ...actions) {
  return h("div.empty", h("span.emblem", icon(symbol)), h("h2", title), h("p", prose(text)), h("div.row", actions));
}

export function failedPage(error) {
  const content = empty(
    "warning",
    "This page cannot be shown",
    error.message,
    h("button", { onclick: refresh }, "Try again"),
    h("a.button", { href: href("") }, "All datasets"),
  );
  return { title: "Error", content };
}

export function toast(text, kind = "done") {
  const element = h("div.toast", kind === "failure" && icon("warning"), text);
  document.querySelector(".toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MILLISECONDS[kind]);
}

/** Gives a function that runs `work(signal)` and abandons the run before, so an old answer never covers a new one. */
export function latest(parent, work) {
  let run;
  return (...rest) => {
    run?.abort();
    run = new AbortController();
    return work(AbortSignal.any([parent, run.signal]), ...rest);
  };
}

/** Marks `element` busy while `work()` runs, and shows a failure inside it. */
export async function loadInto(element, work) {
  element.ariaBusy = true;
  try {
    await work();
  } catch (error) {
    if (error.name === "AbortError") return;
    element.replaceChildren(failure(error));
  }
  element.ariaBusy = false;
}

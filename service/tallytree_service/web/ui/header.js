// The bar at the top: where you are, the dataset's views, the theme and the key.

import { fill, h } from "../lib/dom.js";
import { href, refresh } from "../lib/route.js";
import { iconButton } from "./icons.js";
import { forgetKey, storedKey } from "./key.js";

const THEME = "tallytree.theme";
const SECTIONS = [
  ["Columns", "columns"],
  ["Explore", "explore"],
  ["Train", "train", "training"],
  ["Trees", "trees", "tree"],
];

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem(THEME) ?? "";

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.style.colorScheme || system) === "dark" ? "light" : "dark";
  // Switching back to the system's theme goes on following the system.
  root.style.colorScheme = other === system ? "" : other;
  localStorage.setItem(THEME, root.style.colorScheme);
}

function changeKey() {
  forgetKey();
  refresh();
}

export function drawHeader(view, dataset) {
  const link = ([text, ...views]) =>
    h("a", { href: href(views[0], { dataset }), "aria-current": views.includes(view) ? "page" : null }, text);
  fill(
    document.querySelector("header.top"),
    h("a.brand", { href: href("") }, h("img", { src: "static/icon.svg", alt: "" }), "tallytree"),
    dataset && [h("span.crumb.clip", dataset), h("nav", { "aria-label": "Dataset" }, SECTIONS.map(link))],
    h("span.grow"),
    storedKey() && iconButton("key", "Use another key", changeKey),
    iconButton("theme", "Switch between light and dark", switchTheme),
  );
}

/** A view's title, a line about it, and its buttons. */
export function heading(title, about, ...actions) {
  return h("div.heading", h("div.grow", h("h1", title), h("p.muted", about)), h("div.row", actions));
}

// Line icons on a 20 by 20 grid.

import { h, svg } from "../lib/dom.js";

const PATHS = {
  arrow: "M4 10h12M11 5l5 5-5 5",
  close: "M5 5l10 10M15 5L5 15",
  download: "M10 3v10M6 9l4 4 4-4M4 16.5h12",
  fit: "M3 7V3h4M13 3h4v4M17 13v4h-4M7 17H3v-4",
  grid: "M3 4h14v12H3zM3 8h14M8 4v12",
  key: "M10 10a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0zh7v3M14 10v2",
  minus: "M4 10h12",
  plus: "M4 10h12M10 4v12",
  search: "M14 9A5 5 0 1 1 4 9a5 5 0 0 1 10 0zM12.7 12.7L17 17",
  swap: "M4 7h12l-3-3M16 13H4l3 3",
  theme: "M16.5 11.5A7 7 0 1 1 8.5 3.5a5.7 5.7 0 0 0 8 8z",
  trash: "M4 6h12M8 6V3.5h4V6M5.5 6l.7 10.5h7.6L14.5 6",
  tree: "M3 10h14M6 10c4 0 2-5.5 7-5.5h4M6 10c4 0 2 5.5 7 5.5h4",
  upload: "M10 13V3M6 7l4-4 4 4M4 16.5h12",
  warning: "M10 3l8 14H2zM10 8.5v3.5M10 14.4v.1",
};

export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": true }, svg("path", { d: PATHS[name] }));
}

export function iconButton(name, label, onclick) {
  return h("button.quiet.square", { type: "button", title: label, "aria-label": label, onclick }, icon(name));
}

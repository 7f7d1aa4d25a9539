// Says what the bars and figures show, and lets the reader put another class in focus.

import { h } from "../lib/dom.js";
import { select } from "../ui/controls.js";

export const swatch = (outcome, place) => h("span.swatch", { style: { background: outcome.colour(place) } });

export function legend(outcome, onfocus) {
  if (!outcome.classes) return h("span.muted", `Bars show the ${outcome.title}.`);
  const onchange = (event) => onfocus(event.target.value);
  const picker = select([...outcome.classes.entries()], outcome.focus, { "data-key": "class", onchange });
  const other = (place) => h("span.row.muted", swatch(outcome, place), h("span.clip", outcome.classes[place]));
  const focus = h("label.row", swatch(outcome, outcome.focus), h("span.muted", "Share of"), picker);
  return h("div.row.legend", focus, outcome.others.map(other));
}

// Draws a column's bars. A bar has `n`, its `share` of the matching rows, and `usual`, its share of all rows.

import { extent, h } from "../lib/dom.js";
import { count, percent, plural } from "../lib/format.js";
import { roving } from "../ui/controls.js";
import { edgeText } from "./bars.js";
import { keyOf } from "./filter.js";

const AXIS_CHARACTERS = 38;
const STRIDES = [2, 4, 5, 10];

function scale(bars) {
  const largest = Math.max(...bars.flatMap(({ share, usual }) => [share, usual ?? 0]));
  return (share) => extent(share / largest);
}

function attributes(bar, length, onpick) {
  const usual = bar.usual === undefined ? "" : `; ${percent(bar.usual)} of all rows`;
  const text = `${bar.label}: ${plural(bar.n, "row")}, ${percent(bar.share)}${usual}`;
  return {
    type: "button",
    title: text,
    "aria-label": text,
    "aria-pressed": bar.chosen,
    "data-key": keyOf(bar.value),
    style: { "--length": length(bar.share), "--usual": length(bar.usual) },
    onclick: (event) => onpick(bar, event.shiftKey),
  };
}

const track = (bar) => h("span.track", bar.usual !== undefined && h("span.usual"), bar.n > 0 && h("span.fill"));

export function barList(bars, onpick) {
  const length = scale(bars);
  const line = (bar) =>
    h(
      "button.bar",
      attributes(bar, length, onpick),
      h(bar.value === null ? "span.clip.missing" : "span.clip", bar.label),
      h("span.figure", count(bar.n)),
      h("span.figure.muted", percent(bar.share)),
      track(bar),
    );
  return roving(h("div.bars", bars.map(line)));
}

/** Upright bars: ranges, whose edges are marked, or single numbers, named beneath their middles. */
export function histogram(bars, onpick) {
  const present = bars.filter(({ value }) => value !== null);
  const missing = bars.find(({ value }) => value === null);
  const length = scale(present);
  const labels = present.map(({ value }) => edgeText(value));
  const widest = Math.max(...labels.map((label) => label.length));
  const every = Math.ceil((present.length * (widest + 1)) / AXIS_CHARACTERS);
  const ofRanges = present.some(({ range }) => range);
  const stride = ofRanges ? (STRIDES.find((each) => each >= every) ?? every) : every;
  const tick = (label, place) =>
    place % stride === 0 &&
    place + every <= present.length &&
    h("span", { style: { left: extent((ofRanges ? place : place + 0.5) / present.length) } }, label);
  const column = (bar) => h("button.column", attributes(bar, length, onpick), track(bar));
  return [
    roving(h("div.histogram", present.map(column))),
    h(ofRanges ? "div.axis.edges" : "div.axis", { "aria-hidden": true }, labels.map(tick)),
    missing && h("div.apart", barList([missing], onpick)),
  ];
}

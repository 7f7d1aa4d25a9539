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

/** Upright bars for ranges or for single numbers. Their figures show under the pointer or the focus. */
export function histogram(bars, onpick) {
  const present = bars.filter(({ value }) => value !== null);
  const missing = bars.find(({ value }) => value === null);
  const length = scale(present);
  const labels = present.map(({ value }) => edgeText(value));
  const widest = Math.max(...labels.map((label) => label.length));
  const every = Math.ceil((present.length * (widest + 1)) / AXIS_CHARACTERS);
  const ofRanges = present.some(({ range }) => range);
  const centred = !ofRanges && widest <= 4;
  const stride = ofRanges ? (STRIDES.find((each) => each >= every) ?? every) : every;
  const tick = (label, place) =>
    place % stride === 0 &&
    place + every <= present.length &&
    h("span", { style: { left: extent((centred ? place + 0.5 : place) / present.length) } }, label);
  const column = (bar) => {
    const readout = `${bar.label} · ${plural(bar.n, "row")} · ${percent(bar.share)}`;
    return h("button.column", { ...attributes(bar, length, onpick), title: null, "data-readout": readout }, track(bar));
  };
  return [
    roving(h("div.histogram", present.map(column))),
    h(centred ? "div.axis" : "div.axis.edges", { "aria-hidden": true }, labels.map(tick)),
    missing && h("div.apart", barList([missing], onpick)),
  ];
}

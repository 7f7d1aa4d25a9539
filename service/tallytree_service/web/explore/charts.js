// Draws a column's bars. A bar has `n`, its `share` of the matching rows, and `usual`, its share of all rows.

import { extent, h } from "../lib/dom.js";
import { count, percent, plural } from "../lib/format.js";
import { roving } from "../ui/controls.js";
import { edgeText } from "./bars.js";
import { keyOf } from "./filter.js";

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

const track = (bar) => h("span.track", bar.n > 0 && h("span.fill"), bar.usual !== undefined && h("span.usual"));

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

export function histogram(bars, onpick) {
  const ranges = bars.filter(({ range }) => range);
  const missing = bars.find(({ range }) => !range);
  const length = scale(ranges);
  const labels = ranges.map(({ value }) => edgeText(value));
  const room = Math.max(2, Math.floor(32 / (3 + Math.max(...labels.map((label) => label.length)))));
  const every = Math.ceil(ranges.length / room);
  const tick = (label, place) =>
    place % every === 0 && h("span", { style: { left: extent(place / ranges.length) } }, label);
  const column = (bar) => h("button.column", attributes(bar, length, onpick), track(bar));
  return [
    roving(h("div.histogram", ranges.map(column))),
    h("div.axis", { "aria-hidden": true }, labels.map(tick)),
    missing && h("div.apart", barList([missing], onpick)),
  ];
}

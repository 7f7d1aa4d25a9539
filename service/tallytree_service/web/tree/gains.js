// The gains chart: what you reach by taking the best segments first.

import { h, svg } from "../lib/dom.js";
import { count, percent, times } from "../lib/format.js";
import { numeric, table } from "../ui/table.js";

const PLOT = { left: 64, top: 12, width: 520, height: 340 };
const QUARTERS = [0, 0.25, 0.5, 0.75, 1];
const HEADLINE_PERCENT = 20;
const MANY_LEAVES = 50;
const wholePercent = (share) => `${100 * share}%`;

export function gainsPanel({ tree, fit, outcome }) {
  const { leaves, percentiles } = fit.gains[outcome.focus];
  const heldOut = tree.validation?.evaluation?.gains[outcome.focus];
  const series = [
    ["training", "Training rows", leaves],
    heldOut && ["held-out", "Held-out rows", heldOut.leaves],
  ].filter(Boolean);
  const columns = [
    { title: "Top", cell: (row) => `${row.percent}%` },
    numeric("Rows", ({ n }) => n, count),
    numeric(outcome.measure, ({ response }) => response, outcome.format),
    outcome.classes && numeric("Reached", ({ gain }) => gain, percent),
    outcome.classes && numeric("Lift", ({ lift }) => lift, times),
  ];
  const keys = [...series, ["chance", "Rows at random"]].map(([kind, text]) => h(`span.key.${kind}`, text));
  const chart = plot(series, outcome.classes ? gainAxis(outcome) : meanAxis(series, outcome, tree.nodes[0].mean));
  return h(
    "div.pair",
    h("section.card.stack", h("h2", headline(percentiles, outcome)), chart, h("div.row.small.muted", keys)),
    h("section.card.flush", table("Gains", columns.filter(Boolean), percentiles)),
  );
}

function headline(percentiles, outcome) {
  const best = percentiles.find((row) => row.percent >= HEADLINE_PERCENT);
  const found = outcome.classes
    ? `hold ${percent(best.gain)} of those with ${outcome.title}`
    : `have a ${outcome.title} of ${outcome.format(best.response)}`;
  return `The top ${best.percent}% of rows ${found}`;
}

function gainAxis(outcome) {
  const title = `Share of all ${outcome.classes[outcome.focus]} reached`;
  return {
    title,
    low: 0,
    high: 1,
    of: (leaf) => leaf.cumulative_gain,
    tick: wholePercent,
    format: percent,
    start: () => 0,
    chance: [0, 1],
  };
}

function meanAxis(series, { format }, overall) {
  const of = (leaf) => leaf.cumulative_response;
  const means = series.flatMap(([, , leaves]) => leaves.filter((leaf) => leaf.cumulative_share).map(of));
  const [low, high] = [Math.min(0, ...means), Math.max(0, ...means)];
  return { title: "Mean so far", low, high, of, tick: format, format, start: of, chance: [overall, overall] };
}

function plot(series, axis) {
  const x = (share) => PLOT.left + share * PLOT.width;
  const y = (value) => PLOT.top + PLOT.height * (1 - ((value - axis.low) / (axis.high - axis.low) || 0));
  const bottom = PLOT.top + PLOT.height;
  const gridline = (part) => {
    const value = axis.low + part * (axis.high - axis.low);
    return [
      svg("path.grid", { d: `M${x(0)} ${y(value)}H${x(1)}` }),
      svg("text", { x: x(0) - 8, y: y(value) + 4, "text-anchor": "end" }, axis.tick(value)),
      svg("text", { x: x(part), y: bottom + 20, "text-anchor": "middle" }, wholePercent(part)),
    ];
  };
  const dot = (leaf) => {
    const text = `Up to node ${leaf.node}: ${percent(leaf.cumulative_share)} of rows, ${axis.format(axis.of(leaf))}`;
    return svg(
      "circle",
      { cx: x(leaf.cumulative_share), cy: y(axis.of(leaf)), r: series[0][2].length > MANY_LEAVES ? 1.5 : 3 },
      svg("title", text),
    );
  };
  const curve = ([kind, , all]) => {
    const leaves = all.filter((leaf) => leaf.cumulative_share);
    const points = leaves.map((leaf) => `L${x(leaf.cumulative_share)} ${y(axis.of(leaf))}`);
    return (
      leaves.length > 0 &&
      svg(`g.${kind}`, svg("path", { d: `M${x(0)} ${y(axis.start(leaves[0]))}${points.join("")}` }), leaves.map(dot))
    );
  };
  return svg(
    "svg.plot",
    { viewBox: `0 0 ${x(1) + 24} ${bottom + 48}`, role: "img", "aria-label": "Gains chart" },
    QUARTERS.map(gridline),
    svg("g.chance", svg("path", { d: `M${x(0)} ${y(axis.chance[0])}L${x(1)} ${y(axis.chance[1])}` })),
    series.map(curve),
    svg("text", { x: x(0.5), y: bottom + 44, "text-anchor": "middle" }, "Share of rows, highest segments first"),
    svg(
      "text",
      { transform: `translate(12 ${PLOT.top + PLOT.height / 2}) rotate(-90)`, "text-anchor": "middle" },
      axis.title,
    ),
  );
}

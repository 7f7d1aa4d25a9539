// Which predictors matter, and what the training decided about the columns and rows.

import { extent, h } from "../lib/dom.js";
import { percent, plural } from "../lib/format.js";
import { toMap } from "../lib/json.js";
import { table } from "../ui/table.js";
import { columnOf } from "./rows.js";

const named = ({ name, description }) =>
  h("div", h("p.clip", { title: name }, name), h("p.clip.muted.small", { title: description }, description));

export function importancePanel({ tree }) {
  // Sorted again, since JavaScript puts names that look like numbers first.
  const shares = [...toMap(tree.importance)].sort((a, b) => b[1] - a[1]);
  const line = ([name, share]) =>
    h(
      "li",
      named(columnOf(tree, name)),
      h("span.meter", h("span", { style: { width: extent(share / shares[0][1]) } })),
      h("span.figure", percent(share)),
    );
  const chart = h(
    "section.card.stack",
    h("div", h("h2", "Predictor importance"), h("p.muted", "Each predictor's share of what the tree explains.")),
    shares.length ? h("ol.importance", shares.map(line)) : h("p.nothing", "The tree has no split."),
  );
  return h("div.pair.even", chart, decisions(tree));
}

function decisions({ decisions, left_out: leftOut }) {
  const rows = [
    ...leftOut.map(({ rows, reason }) => ({ column: plural(rows, "row"), decision: "left out", reason })),
    ...decisions.toSorted((a, b) => (b.decision === "left out") - (a.decision === "left out")),
  ];
  const columns = [
    { title: "What", cell: ({ column }) => h("span.name", column) },
    { title: "Decision", cell: ({ decision }) => decision, sort: ({ decision }) => decision },
    { title: "Why", cell: ({ reason }) => h("span.muted", reason) },
  ];
  return (
    rows.length > 0 && h("section.card.flush", h("h2", "What the training decided"), table("Decisions", columns, rows))
  );
}

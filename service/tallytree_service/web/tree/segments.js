// The leaves as a sortable table.

import { h } from "../lib/dom.js";
import { count, percent, times } from "../lib/format.js";

import { numeric, table } from "../ui/table.js";
import { ruleOf } from "./details.js";
import { rowsLink } from "./rows.js";

export function segmentsPanel({ tree, fit, outcome, showNode }) {
  const rows = fit.gains[outcome.focus].leaves.map((gain) => ({ ...gain, node: tree.nodes[gain.node] }));
  const opener = ({ node }) =>
    h("button.link", { title: "Show in the tree", onclick: () => showNode(node.id) }, node.id);
  const explore = ({ node }) => rowsLink(tree, node, "a", "Explore");
  const response = ({ node, response }) =>
    h("span.with-meter", outcome.bar(node), h("strong", outcome.format(response)));
  const columns = [
    { title: "Node", cell: opener, sort: ({ node }) => node.id },
    { title: "Rule", cell: ({ node }) => ruleOf(node), sort: ({ node }) => node.rule.join() },
    numeric("Rows", ({ n }) => n, count),
    numeric("Of all rows", ({ share }) => share, percent),
    { title: outcome.measure, numeric: true, cell: response, sort: (row) => row.response },
    outcome.classes && numeric("Lift", ({ lift }) => lift, times),
    outcome.classes && numeric(`Of all ${outcome.classes[outcome.focus]}`, ({ gain }) => gain, percent),
    { title: h("span.unseen", "Explore"), numeric: true, cell: explore },
  ];
  return h("div.card.flush.segments", table("Segments", columns.filter(Boolean), rows));
}

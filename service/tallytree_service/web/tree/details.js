// The side panel: one node's rule and statistics.

import { h } from "../lib/dom.js";
import { count, number, percent, plural, pValue, times, valueText } from "../lib/format.js";
import { href } from "../lib/route.js";
import { prose } from "../ui/feedback.js";
import { icon } from "../ui/icons.js";
import { swatch } from "./legend.js";
import { columnOf, rowsLink } from "./rows.js";

const CLASSES_LISTED = 12;
const SEGMENTS_LISTED = 3;

export function ruleOf(node) {
  return node.id
    ? h(
        "ul.rule",
        node.rule.map((clause) => h("li", clause)),
      )
    : h("ul.rule", h("li", "All rows"));
}

/** The test of a split or of a competitor, under a tree's `settings`. */
export function testText({ statistic, df, df2 }, target, settings) {
  if (!target.categories) return `F(${df}, ${Math.round(df2)}) = ${number(statistic)}`;
  const symbol = target.type === "ordinal" ? "H²" : settings.statistic === "likelihood_ratio" ? "G²" : "χ²";
  return `${symbol}(${df}) = ${number(statistic)}`;
}

const facts = (...pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([term, value]) => [h("dt", term), h("dd", value)]),
  );

export function details(node, { tree, fit, outcome, showNode }) {
  const [root] = tree.nodes;
  const interval = outcome.interval(node);
  const lift = outcome.value(node) / outcome.value(root);

  return [
    h(
      "section",
      h("h2.overline", `${node.split_predictor === null ? "Segment" : "Node"} ${node.id}`),
      ruleOf(node),
      glossary(tree, node),
    ),
    h(
      "section",
      h(
        "div.row",
        h("strong.big", outcome.format(outcome.value(node))),
        outcome.classes && node.id > 0 && h("span.badge", `${times(lift)} overall`),
      ),
      h("p.muted", outcome.title),
      outcome.classes && classTable(node, outcome),
    ),
    facts(
      [
        tree.settings.frequency ? "Weighted rows" : "Rows",
        [count(node.n), h("span.muted.aside", percent(node.n / root.n))],
      ],
      interval && ["95% interval", interval.map(outcome.format).join(" to ")],
      outcome.classes ? ["Predicts", valueText(node.predicted)] : ["Standard deviation", number(node.std_dev)],
    ),
    node.split_predictor === null
      ? h("p.muted.small", h("strong", "Not split. "), prose(node.stop_reason))
      : splitFacts(tree, node),
    rowsLink(tree, node, "a.button", "Explore these rows", icon("arrow")),
    node === root && tree.nodes.length > 1 && highest(tree, fit, outcome, showNode),
  ];
}

function classTable(node, outcome) {
  const all = [...node.counts.entries()];
  const listed = all.length > CLASSES_LISTED ? all.sort((a, b) => b[1] - a[1]).slice(0, CLASSES_LISTED) : all;
  const line = ([place, n]) =>
    h(
      "li",
      swatch(outcome, place),
      h("span.clip.grow", outcome.classes[place]),
      h("span.figure", count(n)),
      h("span.muted.aside", percent(n / node.n)),
    );
  const more = all.length > listed.length && h("li.muted", `and ${plural(all.length - listed.length, "smaller one")}`);
  return [outcome.bar(node), h("ul.classes", listed.map(line), more)];
}

function splitFacts(tree, node) {
  const { dataset, target, settings, predictors } = tree;
  const { split_predictor: name } = node;
  const without = settings.predictors
    ? { predictors: settings.predictors.filter((other) => other !== name) }
    : { exclude: [...settings.exclude, name] };
  const again = href("train", { dataset, settings: { ...settings, ...without, force_first: null } });
  return h(
    "section.stack",
    facts(
      [
        "Split by",
        [name, node.forced && h("span.badge", "forced"), h("p.muted.small", columnOf(tree, name).description)],
      ],
      ["Test", testText(node, target, settings)],
      ["Adjusted p", pValue(node.log10_adj_p)],
    ),
    predictors.length > 1 && h("a.small.clip", { href: again }, `Train again without ${name}`),
  );
}

/** What the rule's predictors mean, if the file said. */
function glossary(tree, node) {
  const described = Object.keys(node.where)
    .map((name) => columnOf(tree, name))
    .filter(({ description }) => description);
  return described.map(({ name, description }) => h("p.muted.small.gloss", `${name}: ${description}`));
}

function highest(tree, fit, outcome, showNode) {
  const line = ({ node, response }) =>
    h(
      "button",
      { onclick: () => showNode(node) },
      h("strong", outcome.format(response)),
      h("span.small", tree.nodes[node].rule.join(" and ")),
    );
  return h(
    "section.highest",
    h("h2.overline", "Highest segments"),
    fit.gains[outcome.focus].leaves.slice(0, SEGMENTS_LISTED).map(line),
  );
}

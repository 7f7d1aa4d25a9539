// The way from a node to its rows in the explorer.

import { narrowed } from "../explore/filter.js";
import { h } from "../lib/dom.js";
import { toMap } from "../lib/json.js";
import { href } from "../lib/route.js";

export const columnOf = (tree, name) => tree.predictors.find((predictor) => predictor.name === name).column;

/** A node's own filter takes any row that would be scored there, so the training's filter is added. */
export function rowsLink(tree, node, tag, ...content) {
  const [where, notes] = [toMap(tree.settings.where), []];
  for (const [name, condition] of toMap(node.where)) {
    const column = columnOf(tree, name);
    const both = where.has(name) ? narrowed(condition, where.get(name), column) : condition;
    if (both === undefined) notes.push(h("p.muted.small", `Also shows rows that the filter on ${name} left out.`));
    where.set(name, both ?? condition);
  }
  return [h(tag, { href: href("explore", { dataset: tree.dataset, where }) }, content), notes];
}

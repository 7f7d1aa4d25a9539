// Step mode: each node's competing predictors, from which the user picks its split.

import { fill, h } from "../lib/dom.js";
import { plural, pValue } from "../lib/format.js";
import { ruleOf, testText } from "../tree/details.js";
import { select } from "../ui/controls.js";

const COMPETITORS_AT_FIRST = 8;

export class Steering {
  /** Node to predictor, or null for no split; only where that is not the service's own choice. */
  #choose = new Map();
  #level;
  #settings;
  #picker;
  #body = h("div.stack.grow.contest");

  /** `onpick` gets the node to show, and `onmerge` the choices. */
  constructor(level, settings, onpick, onmerge) {
    [this.#level, this.#settings] = [level, settings];
    const option = ({ node }) => [node, node ? level.tree[node].rule.join(" and ") : "All rows"];
    const onchange = ({ target }) => onpick(Number(target.value));
    this.#picker = select(level.nodes.map(option), null, { "aria-label": "Node to split", onchange });
    const onclick = async ({ currentTarget: button }) => {
      button.disabled = true;
      await onmerge(this.#choose).finally(() => (button.disabled = false));
    };
    this.content = [
      h(
        "div",
        h("h2", `Level ${level.depth + 1}: choose the splits`),
        h("p.muted.small", `${plural(level.nodes.length, "node")} to decide. Those you leave alone take their best.`),
      ),
      level.nodes.length > 1 && this.#picker,
      this.#body,
      h("button.primary.large", { onclick }, "Split this level"),
    ];
  }

  show(id, most = COMPETITORS_AT_FIRST) {
    const contest = this.#level.nodes.find(({ node }) => node === id);
    const node = this.#level.tree[id];
    this.#picker.value = id;
    if (!contest)
      return fill(this.#body, ruleOf(node), h("p.muted", node.stop_reason ?? "This node is split already."));
    const { competitors } = contest;
    const shown = competitors.filter(({ predictor }, place) => place < most || predictor === this.#choose.get(id));
    const more = h("button.quiet", { onclick: () => this.show(id, Infinity) }, `Show all ${competitors.length}`);
    const options = [
      shown.map((each) => this.#competitor(contest, each)),
      this.#option(contest, null, h("strong", "Do not split")),
    ];
    fill(
      this.#body,
      h("div.options", { role: "radiogroup", "aria-label": "Split by" }, options),
      shown.length < competitors.length && more,
    );
  }

  #competitor(contest, competitor) {
    const { predictor, labels, log10_adj_p: log10 } = competitor;
    return this.#option(
      contest,
      predictor,
      h("span.row", h("strong.clip", predictor), predictor === contest.chosen && h("span.badge", "best")),
      h(
        "span.muted.small",
        `${testText(competitor, this.#level.target, this.#settings)} · adjusted p ${pValue(log10)}`,
      ),
      h(
        "span.groups",
        labels.map((label) => h("span.clip", { title: label }, label)),
      ),
    );
  }

  #option({ node, chosen }, predictor, ...content) {
    const checked = predictor === (this.#choose.has(node) ? this.#choose.get(node) : chosen);
    const onchange = () => (predictor === chosen ? this.#choose.delete(node) : this.#choose.set(node, predictor));
    return h("label.option", h("input", { type: "radio", name: "split", checked, onchange }), h("span.grow", content));
  }
}

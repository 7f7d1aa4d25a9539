// A finished tree, a tab for each way to read it.

import { get } from "../lib/api.js";
import { fill, h, refill } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { toMap } from "../lib/json.js";
import { href, remember } from "../lib/route.js";
import { conditionText } from "../explore/filter.js";
import { tabs } from "../ui/controls.js";
import { heading } from "../ui/header.js";
import { icon } from "../ui/icons.js";
import { details } from "./details.js";
import { Diagram } from "./diagram.js";
import { exportsPanel, saveExport } from "./exports.js";
import { gainsPanel } from "./gains.js";
import { importancePanel } from "./importance.js";
import { legend } from "./legend.js";
import { outcomeOf } from "./outcome.js";
import { segmentsPanel } from "./segments.js";
import { validationPanel } from "./validation.js";

const TABS = new Map([
  ["tree", { text: "Tree" }],
  ["segments", { text: "Segments", panel: segmentsPanel, byClass: true }],
  ["gains", { text: "Gains", panel: gainsPanel, byClass: true }],
  ["importance", { text: "Importance", panel: importancePanel }],
  ["validation", { text: "Validation", panel: validationPanel }],
  ["export", { text: "Export and score", panel: exportsPanel }],
]);

export async function treeView(params, signal) {
  const path = ["trees", params.get("id")];
  const [tree, fit] = await Promise.all([get(path, signal), get([...path, "fit"], signal)]);
  return {
    title: `Tree for ${tree.target.name}`,
    dataset: tree.dataset,
    content: new Reader(tree, fit, params, signal).element,
  };
}

class Reader {
  #tab;
  #node;
  #diagram;
  #stage;
  #tabs = h("div");
  #legend = h("div");
  #side = h("aside.side", { "aria-label": "Node" });
  #panel = h("div.panel");

  constructor(tree, fit, params, signal) {
    this.tree = tree;
    this.fit = fit;
    this.#tab = TABS.has(params.get("tab")) ? params.get("tab") : "tree";
    this.#node = tree.nodes[params.get("node")]?.id ?? 0;
    this.#diagram = new Diagram(this.#legend, (id) => this.#selected(id), signal);
    this.#stage = h("div.stage", this.#diagram.element, this.#side);
    this.element = h("div.workspace", h("div.masthead", treeHeading(tree), this.#tabs), this.#stage, this.#panel);
    this.#drawTabs();
    this.#focusOn(params.get("class"));
  }

  showNode = (id) => {
    this.#open("tree");
    this.#drawTabs();
    this.#diagram.select(id);
    this.#diagram.focus();
  };

  #drawTabs() {
    const options = [...TABS].map(([tab, { text }]) => [tab, text]);
    fill(
      this.#tabs,
      tabs("Views of the tree", options, this.#tab, (tab) => this.#open(tab)),
    );
  }

  #drawLegend() {
    return legend(this.outcome, (focus) => {
      remember({ class: focus });
      this.#focusOn(focus);
    });
  }

  #focusOn(focus) {
    this.outcome = outcomeOf(this.tree.target, this.tree.nodes, focus);
    refill(this.#legend, this.#drawLegend());
    this.#diagram.show(this.tree.nodes, this.outcome, this.#node);
    this.#drawSide();
    this.#drawPanel();
  }

  #selected(id) {
    this.#node = id;
    remember({ node: id });
    this.#drawSide();
  }

  #open(tab) {
    this.#tab = tab;
    remember({ tab });
    this.#drawPanel();
  }

  #drawSide() {
    fill(this.#side, details(this.tree.nodes[this.#node], this));
  }

  #drawPanel() {
    const { panel, byClass } = TABS.get(this.#tab);
    this.#stage.hidden = Boolean(panel);
    this.#panel.hidden = !panel;
    refill(this.#panel, panel && h("div.page", byClass && this.outcome.classes && this.#drawLegend(), panel(this)));
  }
}

function treeHeading(tree) {
  const { dataset, settings, nodes } = tree;
  const about = [
    plural(nodes[0].n, "row") + (settings.frequency ? `, weighted by ${settings.frequency}` : ""),
    ...[...toMap(settings.where)].map(([name, condition]) => `${name} ${conditionText(condition)}`),
    plural(nodes.filter((node) => node.split_predictor === null).length, "segment"),
    settings.method === "exhaustive" ? "Exhaustive CHAID" : "CHAID",
  ];
  return heading(
    `Tree for ${tree.target.name}`,
    about.join(" · "),
    h("a.button", { href: href("train", { dataset, settings }) }, "Change settings"),
    h("button.primary", { onclick: () => saveExport(tree, "svg") }, icon("download"), "Save picture"),
  );
}

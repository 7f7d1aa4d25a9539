// The explorer: a chart for each column, all under one filter.

import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, percent, plural } from "../lib/format.js";
import { toMap } from "../lib/json.js";
import { go, jsonParam, remember } from "../lib/route.js";
import { matches, searchBox } from "../ui/controls.js";
import { latest, loadInto } from "../ui/feedback.js";
import { icon } from "../ui/icons.js";
import { isCut } from "./bars.js";
import { Card } from "./card.js";
import { chips } from "./chips.js";
import { Crosstab } from "./crosstab.js";

export async function exploreView(params, signal) {
  const explorer = new Explorer(await get(["datasets", params.get("dataset")], signal), params, signal);
  return { title: "Explore", dataset: explorer.info.name, content: explorer.element };
}

class Explorer {
  #cards;
  #crosstab;
  #inSight = new Set();
  #total = h("div.total", { role: "status" });
  #chips = h("div.row.grow");
  #noCards = h("p.nothing", "No column has such a name.");
  #recount;

  constructor(info, params, signal) {
    this.info = info;
    this.signal = signal;
    this.where = toMap(jsonParam(params, "where"));
    // Charts of identifiers and constants say nothing, so they come last.
    const isDull = (column) =>
      isCut(column) ? column.distinct === info.rows : column.distinct + (column.missing > 0) <= 1;
    const columns = info.columns.toSorted((a, b) => isDull(a) - isDull(b));
    this.#cards = columns.map((column) => new Card(column, this));
    this.#crosstab = new Crosstab(this, params);
    this.#recount = latest(signal, (run) => loadInto(this.#total, () => this.#countRows(run)));
    const grid = h(
      "div.column-cards",
      this.#cards.map(({ element }) => element),
    );
    this.element = h(
      "div",
      this.#toolbar(params.get("find")),
      h("div.page", this.#crosstab.element, grid, this.#noCards),
    );
    this.#find(params.get("find") ?? "");
    this.#watchCards();
    this.#update();
  }

  /** Takes [column, condition] pairs; an undefined condition is removed. */
  filter(changes) {
    this.where = new Map([...new Map([...this.where, ...changes])].filter(([, condition]) => condition !== undefined));
    remember({ where: this.where }, { step: true });
    this.#update();
  }

  cross(name) {
    this.#crosstab.open(name);
  }

  #toolbar(search) {
    const onsearch = (find) => {
      remember({ find });
      this.#find(find);
    };
    const train = () =>
      go("train", { dataset: this.info.name, settings: this.where.size ? { where: this.where } : null });
    const actions = h(
      "div.row",
      searchBox("Find a column", onsearch, search),
      h("button", { onclick: () => this.cross() }, icon("grid"), "Cross-table"),
      h("button.primary", { onclick: train }, "Train a tree"),
    );
    return h("div.toolbar", h("h1.unseen", `Explore ${this.info.name}`), this.#total, this.#chips, actions);
  }

  #find(search) {
    for (const { element, column } of this.#cards) element.hidden = !matches(column, search);
    this.#noCards.hidden = this.#cards.some(({ element }) => !element.hidden);
  }

  #watchCards() {
    const cards = new Map(this.#cards.map((card) => [card.element, card]));
    const onchange = (entries) => {
      for (const { target, isIntersecting } of entries) {
        this.#inSight[isIntersecting ? "add" : "delete"](cards.get(target));
        if (isIntersecting) cards.get(target).update();
      }
    };
    const observer = new IntersectionObserver(onchange, { root: document.querySelector("main"), rootMargin: "300px" });
    for (const element of cards.keys()) observer.observe(element);
    this.signal.addEventListener("abort", () => observer.disconnect());
  }

  #update() {
    const remove = (...names) => this.filter(names.map((name) => [name, undefined]));
    const clear = h("button.quiet", { onclick: () => remove(...this.where.keys()) }, "Clear");
    const key = h("span.chart-key", h("span.these", "These rows"), h("span.all", "All rows"));
    const hint = h("span.muted", "Click a bar to filter every other chart. Shift-click widens a range.");
    fill(this.#chips, this.where.size ? [chips(this.where, remove), clear, key] : hint);
    this.#recount();
    this.#crosstab.update();
    for (const card of this.#inSight) card.update();
  }

  async #countRows(signal) {
    const path = ["datasets", this.info.name, "counts"];
    const [n, rows] = (await post(path, { queries: [this.where, {}] }, signal)).counts;
    const share = this.where.size > 0 && `${percent(n / rows || 0)} of ${count(rows)}`;

    fill(
      this.#total,
      h("strong", plural(n, "row")),
      h("span.muted.small", share || plural(this.#cards.length, "column")),
    );
  }
}

// The cross-table of two columns, as a heat map.

import { post } from "../lib/api.js";
import { extent, h, refill } from "../lib/dom.js";
import { count, number, percent, pValue } from "../lib/format.js";
import { remember } from "../lib/route.js";
import { columnOptions, field, roving, select, tabs } from "../ui/controls.js";
import { latest, loadInto } from "../ui/feedback.js";
import { iconButton } from "../ui/icons.js";
import { crosstab, fetchBars, isCut, isGrouped, MOST_BARS, valuesOf } from "./bars.js";
import { keyOf } from "./filter.js";

const RANGES = 10;
const MEASURES = new Map([
  ["row", { text: "Row %", format: percent, of: (n, row) => n / row.n }],
  ["column", { text: "Column %", format: percent, of: (n, _, column) => n / column.n }],
  ["count", { text: "Counts", format: count, of: (n) => n }],
]);

export class Crosstab {
  #explorer;
  #measure;
  #pickers;
  #body = h("div.stack");

  constructor(explorer, params) {
    this.#explorer = explorer;
    this.#measure = MEASURES.has(params.get("show")) ? params.get("show") : "row";
    this.update = latest(explorer.signal, (signal) => loadInto(this.#body, () => this.#load(signal)));
    const options = columnOptions(explorer.info.columns, "Choose a column");
    this.#pickers = ["rows", "columns"].map((side) =>
      select(options, params.get(side), { onchange: () => this.#changed() }),
    );
    const onmeasure = (measure) => {
      this.#measure = measure;
      this.#changed();
    };
    const controls = h(
      "div.row.bottom",
      field("Rows", this.#pickers[0]),
      iconButton("swap", "Swap rows and columns", () => this.#choose(this.#names.reverse())),
      field("Columns", this.#pickers[1]),
      h("span.grow"),
      tabs(
        "Cells show",
        [...MEASURES].map(([measure, { text }]) => [measure, text]),
        this.#measure,
        onmeasure,
      ),
      iconButton("close", "Close the cross-table", () => this.#close()),
    );
    this.element = h(
      "section.card.stack.crosstab",
      { "aria-label": "Cross-table", hidden: !this.#names.some(Boolean) },
      controls,
      this.#body,
    );
  }

  /** Shows the cross-table. A `name` takes the first free side, or else replaces the rows. */
  open(name) {
    const [rows, columns] = this.#names;
    this.element.hidden = false;
    this.#choose(!name || this.#names.includes(name) ? this.#names : rows && !columns ? [rows, name] : [name, columns]);
    this.#pickers[this.#names[0] ? 1 : 0].focus();
  }

  get #names() {
    return this.#pickers.map((picker) => picker.value);
  }

  #close() {
    this.element.hidden = true;
    this.#choose(["", ""]);
  }

  #choose(names) {
    this.#pickers.forEach((picker, side) => (picker.value = names[side]));
    this.#changed();
  }

  #changed() {
    const [rows, columns] = this.#names;
    remember({ rows, columns, show: this.element.hidden ? null : this.#measure });
    this.update();
  }

  async #load(signal) {
    const { info, where } = this.#explorer;
    const sides = this.#names.map((name) => info.columns.find((column) => column.name === name));
    const say = (text) => refill(this.#body, h("p.nothing", text));
    if (!sides.every(Boolean) || sides[0] === sides[1])
      return say("Choose two different columns to see how they go together.");
    const counted = await countCells(info.name, sides, where, signal);
    if (!counted.total) return say("No rows match the filter.");
    const onpick = (...bars) =>
      this.#explorer.filter(bars.map((bar, side) => [sides[side].name, bar.range ?? [bar.value]]));
    refill(this.#body, heatMap(sides, counted, MEASURES.get(this.#measure), onpick), footnote(sides, counted.test));
  }
}

async function countCells(dataset, sides, where, signal) {
  const margins = await Promise.all(sides.map((column) => fetchBars(dataset, column, where, RANGES, signal)));
  const [rows, columns] = margins.map(({ bars }) => bars.filter(({ n }) => n));
  const shown = new Map(where);
  sides.forEach(
    (column, side) =>
      isCut(column) &&
      shown.set(
        column.name,
        margins[side].bars.map(({ value }) => value),
      ),
  );
  // The service tests values, not ranges, so its test fits only a table that shows every value.
  const whole = !sides.some((column) => isCut(column) || isGrouped(column));
  const [answer, test] = await Promise.all([
    crosstab(dataset, sides, shown, { ranges: RANGES }, signal),
    whole && post(["datasets", dataset, "independence"], { x: sides[0].name, y: sides[1].name, where }, signal),
  ]);
  const [down, across] = sides.map((column) => valuesOf(answer, column));
  const cells = new Map(answer.counts.map((n, cell) => [cellKey(down[cell], across[cell]), n]));
  return { rows, columns, cells, test, total: margins[0].total };
}

const cellKey = (...values) => JSON.stringify(values.map(keyOf));

function heatMap(sides, { rows, columns, cells, total }, measure, onpick) {
  const size = (row, column) => cells.get(cellKey(row.value, column.value)) ?? 0;
  const shown = (row, column) => measure.of(size(row, column), row, column);
  const figures = rows.flatMap((row) => columns.map((column) => shown(row, column)));
  const [low, high] = [Math.min(...figures), Math.max(...figures)];
  const cell = (row, column) => {
    const attributes = {
      title: `${row.label} and ${column.label}: ${count(size(row, column))} of ${count(total)} rows`,
      "data-key": cellKey(row.value, column.value),
      style: { "--heat": extent((shown(row, column) - low) / (high - low)) },
      onclick: () => onpick(row, column),
    };
    return h("td", h("button", attributes, measure.format(shown(row, column))));
  };
  const head =
    (scope) =>
    ({ label }) =>
      h("th", { scope, title: label }, h("span.clip", label));
  const margin = ({ n }) => h("td.margin", count(n));
  const grid = h(
    "table.heat",
    { "aria-label": `${sides[0].name} by ${sides[1].name}` },
    h("thead", h("tr", h("td"), columns.map(head("col")), h("th.margin", { scope: "col" }, "Rows"))),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          head("row")(row),
          columns.map((column) => cell(row, column)),
          margin(row),
        ),
      ),
    ),
    h("tfoot", h("tr", h("th.margin", { scope: "row" }, "Rows"), columns.map(margin), margin({ n: total }))),
  );
  return h("div.scrolls", roving(grid, columns.length));
}

function footnote(sides, test) {
  const cut = sides.filter(isCut).map(({ name }) => `Only the ${MOST_BARS} commonest values of ${name} are shown. `);
  const tested =
    test && `Test of independence: χ² ${number(test.statistic)}, df ${test.df}, p ${pValue(test.log10_p)}. `;
  return h("p.muted.small", cut, tested, "Click a cell to filter by it.");
}

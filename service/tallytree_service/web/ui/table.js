// A table that sorts by any column that says how.

import { fill, h } from "../lib/dom.js";

const collator = new Intl.Collator("en", { numeric: true });
const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);

/** A column is {title, cell(row), sort(row), numeric}. Without `sort` it cannot be sorted by. */
export function table(label, columns, rows) {
  const cell = (tag, column) => (column.numeric ? `${tag}.numeric` : tag);
  const line = (row) =>
    h(
      "tr",
      columns.map((column) => h(cell("td", column), column.cell(row))),
    );
  const lines = new Map(rows.map((row) => [row, line(row)]));
  const body = h("tbody", [...lines.values()]);

  function sortBy(column, head) {
    const descending = head.ariaSort ? head.ariaSort === "ascending" : column.numeric;
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = descending ? "descending" : "ascending";
    const sorted = rows.toSorted((a, b) => compare(column.sort(a), column.sort(b)) * (descending ? -1 : 1));
    fill(
      body,
      sorted.map((row) => lines.get(row)),
    );
  }

  const heads = columns.map((column, place) => {
    const title = column.sort
      ? h("button", { onclick: () => sortBy(column, heads[place]) }, column.title)
      : column.title;
    return h(cell("th", column), { scope: "col" }, title);
  });
  return h("div.scrolls", h("table.list", { "aria-label": label }, h("thead", h("tr", heads)), body));
}

/** A sortable column of numbers. */
export function numeric(title, value, format) {
  return {
    title,
    numeric: true,
    sort: (row) => value(row) ?? 0,
    cell: (row) => (value(row) === null ? "–" : format(value(row))),
  };
}

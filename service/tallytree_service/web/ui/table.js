// A table that sorts by any column that says how.

import { h, refill } from "../lib/dom.js";

const ROWS_AT_A_TIME = 60;
const collator = new Intl.Collator("en", { numeric: true });
const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
const cellOf = (tag, column) => (column.numeric ? `${tag}.numeric` : tag);

const cells = (columns, row) => columns.map((column) => h(cellOf("td", column), column.cell(row)));

/** A column is {title, cell(row), sort(row), numeric}. Without `sort` it cannot be sorted by. */
export function table(label, columns, rows) {
  const body = h("tbody");
  const show = growing(body, (row) => h("tr", cells(columns, row)));

  function sortBy(column, head) {
    const descending = head.ariaSort ? head.ariaSort === "ascending" : column.numeric;
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = descending ? "descending" : "ascending";
    show(rows.toSorted((a, b) => compare(column.sort(a), column.sort(b)) * (descending ? -1 : 1)));
  }

  const heads = columns.map((column, place) => {
    const title = column.sort
      ? h("button", { onclick: () => sortBy(column, heads[place]) }, column.title)
      : column.title;
    return h(cellOf("th", column), { scope: "col" }, title);
  });
  show(rows);
  return h("div.scrolls", h("table.list", { "aria-label": label }, h("thead", h("tr", heads)), body));
}

/** Gives a function that fills `body` with rows, and adds the later ones only as the reader nears them. */
function growing(body, line) {
  let waiting = [];
  const observer = new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && extend());
  function extend() {
    const lines = waiting.splice(0, ROWS_AT_A_TIME).map(line);
    body.append(...lines);
    observer.disconnect();
    if (waiting.length) for (const each of [lines[ROWS_AT_A_TIME / 2], lines.at(-1)]) observer.observe(each);
  }
  return (rows) => {
    waiting = [...rows];
    body.replaceChildren();
    extend();
  };
}

/** Draws one line again after its row has changed, and leaves the order and the focus as they are. */
export function redraw(line, columns, row) {
  refill(line, cells(columns, row));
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

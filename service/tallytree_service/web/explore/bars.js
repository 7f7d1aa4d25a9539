// Asks the service for one column's bars: {value, n, label}, and `range` where values are grouped.

import { get, post } from "../lib/api.js";
import { valueText } from "../lib/format.js";
import { toMap } from "../lib/json.js";
import { keyOf } from "./filter.js";

/** A column with more values shows only its commonest. */
export const MOST_BARS = 40;
const MOST_UNGROUPED = 12;

export const isQuantity = (column) => !["text", "boolean"].includes(column.type);
export const isGrouped = (column) => isQuantity(column) && column.distinct > MOST_UNGROUPED;
export const isCut = (column) => !isGrouped(column) && column.distinct > MOST_BARS;
export const edgeText = (edge) => String(edge).replace(/T00:00:00$/, "");

/** A cross-table's values for one column, cell by cell. */
export const valuesOf = (answer, column) => toMap(answer.columns).get(column.name);

export function crosstab(dataset, columns, where, { ranges, top }, signal) {
  const bins = new Map(columns.filter(isGrouped).map(({ name }) => [name, ranges]));
  return post(["datasets", dataset, "crosstab"], { by: columns.map(({ name }) => name), where, bins, top }, signal);
}

function rangeLabel(column, { ge, lt }) {
  if (lt === undefined) return `${edgeText(ge)} and up`;
  if (column.type !== "integer") return `${edgeText(ge)} to < ${edgeText(lt)}`;
  const last = BigInt(lt) - 1n;
  return last === BigInt(ge) ? String(ge) : `${ge} to ${last}`;
}

function toBars(answer, column) {
  const bars = valuesOf(answer, column).map((value, cell) => ({
    value,
    n: answer.counts[cell],
    label: valueText(value),
  }));
  const edges = toMap(answer.edges).get(column.name);
  if (!edges) return bars;
  const ranges = edges.map((ge, place) => {
    const range = { ge, lt: edges[place + 1] };
    return { value: ge, range, label: rangeLabel(column, range) };
  });
  return [...recounted(ranges, bars), ...bars.filter(({ value }) => value === null)];
}

/** `bars` with the counts of `others`, and 0 where those have none. */
export function recounted(bars, others) {
  const counts = new Map(others.map(({ value, n }) => [keyOf(value), n]));
  return bars.map((bar) => ({ ...bar, n: counts.get(keyOf(bar.value)) ?? 0 }));
}

/** The bars of the rows that match `where`, the number of those rows, and the dataset's version. */
export async function fetchBars(dataset, column, where, ranges, signal) {
  const answer = await crosstab(dataset, [column], where, { ranges, top: isCut(column) ? MOST_BARS : null }, signal);
  return { bars: toBars(answer, column), total: answer.total, version: answer.version };
}

/** The bars of the commonest values that hold the text `search`. */
export async function searchBars(dataset, column, where, search, signal) {
  const found = await get(["datasets", dataset, "values"], signal, { column: column.name, search, top: MOST_BARS });
  const among = new Map(where).set(column.name, valuesOf(found, column));
  const answer = await post(["datasets", dataset, "crosstab"], { by: [column.name], where: among }, signal);
  const plain = (cells) => toBars(cells, column);
  return recounted(plain(found), plain(answer));
}

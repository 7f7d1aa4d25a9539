// The explorer's filter: a Map from column to condition, in the service's `where` grammar.

import { valueText } from "../lib/format.js";

const SIGNS = { gt: ">", ge: "≥", lt: "<", le: "≤" };
const VALUES_NAMED = 4;

/** Equal values have equal keys, also when one came from the address as text and the other is a number. */
export const keyOf = (value) => (value === null ? "missing" : `=${value}`);

const isObject = (condition) => condition?.constructor === Object;
const isRange = (condition) => isObject(condition) && !("not" in condition);
const listed = (condition) => [isObject(condition) ? condition.not : condition].flat();

export function without(where, ...names) {
  return new Map([...where].filter(([name]) => !names.includes(name)));
}

/** Whether `condition` takes `value`. This only decides which bars look chosen: the service does all counting. */
export function takes(condition, value, column) {
  if (!isRange(condition))
    return listed(condition).some((each) => keyOf(each) === keyOf(value)) !== isObject(condition);
  if (value === null) return condition.missing === true;
  const place = (each) => (column.order && each !== undefined ? column.order.indexOf(each) : each);
  const [at, gt, ge, lt, le] = [value, condition.gt, condition.ge, condition.lt, condition.le].map(place);
  // A comparison with an absent bound is false, so that end is open.
  return !(at <= gt || at < ge || at >= lt || at > le);
}

/** Whether any of the range from `ge` up to `lt` lies within `condition`. */
export function overlaps(condition, { ge, lt }) {
  if (!isRange(condition))
    return isObject(condition) || listed(condition).some((each) => each !== null && each >= ge && !(each >= lt));
  return !(lt <= (condition.ge ?? condition.gt)) && !(ge >= condition.lt) && !(ge > condition.le);
}

/** The condition after a click on `value`; undefined when none is left. */
export function toggled(condition, value) {
  if (condition === undefined || isRange(condition)) return [value];
  const others = listed(condition).filter((each) => keyOf(each) !== keyOf(value));
  const values = others.length < listed(condition).length ? others : [...others, value];
  if (!values.length) return undefined;
  return isObject(condition) ? { not: values } : values;
}

/** The condition after a click on a range: that range, none if it was chosen, or with `extend` one that spans both. */
export function ranged(condition, { ge, lt }, extend) {
  if (!isRange(condition)) return { ge, lt };
  if (!extend) return keyOf(condition.ge) === keyOf(ge) && keyOf(condition.lt) === keyOf(lt) ? undefined : { ge, lt };
  const { ge: low, gt, lt: high, le } = condition;
  return {
    ...(ge <= (low ?? gt) ? { ge } : { ge: low, gt }),
    ...(lt === undefined || lt > (high ?? le) ? { lt } : { lt: high, le }),
  };
}

/** A node's condition, held within the condition that its tree was trained on; undefined if no condition says that. */
export function narrowed(inner, outer, column) {
  if (!isObject(inner)) return listed(inner).filter((value) => takes(outer, value, column));
  if (!isObject(outer)) return narrowed(outer, inner, column);
  // A split's cuts lie among the training rows, so its bounds are the tighter ones.
  if (isRange(inner) && isRange(outer)) return { ...outer, ...inner, missing: Boolean(inner.missing && outer.missing) };
  if (!isRange(inner) && !isRange(outer)) return { not: [...listed(outer), ...listed(inner)] };
  const [range, holes] = isRange(inner) ? [inner, outer] : [outer, inner];
  // The grammar has no word for a range with holes.
  if (listed(holes).some((value) => value !== null && takes(range, value, column))) return undefined;
  return { ...range, missing: takes(range, null) && takes(holes, null) };
}

export function conditionText(condition) {
  if (isRange(condition)) {
    const bounds = Object.keys(SIGNS).filter((name) => condition[name] !== undefined);
    return (
      bounds.map((name) => `${SIGNS[name]} ${condition[name]}`).join(" and ") + (condition.missing ? " or missing" : "")
    );
  }
  const values = listed(condition).map(valueText);
  const more = values.length > VALUES_NAMED ? ` and ${values.length - VALUES_NAMED} more` : "";
  return `${isObject(condition) ? "is not" : "is"} ${values.slice(0, VALUES_NAMED).join(", ")}${more}`;
}

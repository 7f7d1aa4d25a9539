// JSON that loses nothing: whole numbers past 2^53 become BigInts, and any name can be a key.

const LONG_NUMBER = /[:,[]\s*-?\d{16,}\s*[,\]}]/;

function exact(_, value, { source } = {}) {
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

export const parse = (text) => JSON.parse(text, LONG_NUMBER.test(text) ? exact : undefined);

/** Maps become objects. BigInts travel as text, which the service reads as its column's type. */
export function stringify(data) {
  return JSON.stringify(data, (_, value) => {
    if (value instanceof Map) return Object.fromEntries(value);
    return typeof value === "bigint" ? String(value) : value;
  });
}

/** What is keyed by users' names is kept in a Map, where "__proto__" and "constructor" are names like any other. */
export const toMap = (object) => new Map(Object.entries(object ?? {}));

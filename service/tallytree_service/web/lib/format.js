// Numbers and values as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const tenths = formatter({ maximumFractionDigits: 1 });
const significant = formatter({ maximumSignificantDigits: 4 });

const hundredths = formatter({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });

/** Only none is 0.0%, and only all is 100.0%. */
export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share >= 0.9995 && share < 1 - 1e-12 ? ">99.9%" : hundredths(share);
}

export const times = (ratio) => `${ratio.toFixed(2)}×`;

/** A count of rows, which weights can make fractional. */
export const count = (n) => (n < 100 ? tenths(n) : whole(n));
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** A measured number. The service sends one that is not finite as text. */
export function number(x) {
  if (!Number.isFinite(x)) return String(x).includes("Inf") ? "∞" : "–";
  if (x && (Math.abs(x) < 1e-4 || Math.abs(x) >= 1e15)) return x.toExponential(2);
  return Math.abs(x) >= 1000 ? whole(x) : significant(x);
}

/** A format that gives every number the decimals that four digits of `scale` take, so that they line up. */
export function inUnitsOf(scale) {
  if (!(scale >= 1e-4 && scale < 1e15)) return number;
  const digits = Math.max(0, 3 - Math.floor(Math.log10(scale)));
  const fixed = formatter({ minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" });
  return (x) => (Number.isFinite(x) ? fixed(x) : number(x));
}

/** A p-value from its logarithm, which outlives the smallest float. */
export function pValue(log10) {
  if (!Number.isFinite(log10)) return "0";
  if (log10 >= -3) return (10 ** log10).toFixed(3);
  const exponent = Math.floor(log10);
  const [digits, carry] = (10 ** (log10 - exponent)).toExponential(1).split("e");
  return `${digits}e${exponent + Number(carry)}`;
}

/** A cell's value, with every digit. */
export const valueText = (value) => (value === null ? "(missing)" : String(value));

export const moment = (iso) => new Date(iso).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

// Numbers, times and names in plain words.

const NONE = "–";
const LOCALE = "en-GB";
const BARE_LABEL = /^(-?[\d.]+|true|false|yes|no|y|n|t|f)$/i;

export const count = (value) => value.toLocaleString(LOCALE, { maximumFractionDigits: 0 });

/** With `digits` significant digits, or as a whole number if it has more than that before the point. */
export function number(value, digits = 3) {
  if (value == null) return NONE;
  if (Math.abs(value) >= 10 ** digits) return count(value);
  // Adding 0 turns -0 into 0.
  return (value + 0).toLocaleString(LOCALE, { maximumSignificantDigits: digits });
}

export const percent = (share, digits = 3) => (share == null ? NONE : `${number(100 * share, digits)}%`);
export const oneIn = (share) => (share > 0.5 ? percent(share) : `1 in ${number(1 / share, 2)}`);
export const between = (interval, format) => (interval ? `${format(interval[0])} to ${format(interval[1])}` : NONE);
export const money = (value, unit) => number(value) + (unit && value != null ? ` ${unit}` : "");
export const perThousand = (value, unit) => money(value == null ? null : 1000 * value, unit);
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const time = (isoTime) => new Date(isoTime).toLocaleString(LOCALE, { dateStyle: "medium", timeStyle: "short" });

const BUILT_IN_CALLERS = new Map([
  ["(local)", "a local user"],
  ["(BREAKEVEN_API_KEY)", "the first admin"],
]);

export const author = (name) => BUILT_IN_CALLERS.get(name) ?? name;
export const byline = (item) => `${time(item.created_at)} by ${author(item.created_by)}`;

/** A class in words. "fraud" speaks for itself; "1" or "yes" needs its column. */
export function className(label, version) {
  return BARE_LABEL.test(label) && version.settings.target ? `${version.settings.target} = ${label}` : label;
}

export const TYPE_NAMES = { number: "Number", category: "Category", datetime: "Date or time", text: "Text" };

/** A name that the API accepts, from a file's or a column's. */
export function nameFrom(text) {
  return text
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[\W_]+|-+$/g, "")
    .slice(0, 100);
}

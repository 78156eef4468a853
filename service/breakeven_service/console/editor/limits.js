// How each of a policy's limits is expected to come out.

import { h } from "../dom.js";
import { between, money, percent } from "../format.js";
import { numeric, table } from "../widgets.js";

const RATE_NAMES = {
  min_recall: "Events caught",
  min_precision: "Flags that are right",
  max_false_positive_rate: "Ordinary records flagged",
};

/** A table of a policy's `constraint_results`, or nothing if it has none. */
export function limitsTable(results, unit) {
  if (!results.length) return [];
  const rows = results.map(({ constraint, action, bound, price, expected, low, high }) => [
    `${RATE_NAMES[constraint] ?? `Records we ${action}`}: at ${constraint.startsWith("max") ? "most" : "least"} ${percent(bound)}`,
    percent(expected),
    h("span.hint", between([low, high], percent)),
    price ? money(price, unit) : "does not bind",
  ]);
  return table(["Limit", numeric("Planned"), numeric("Likely range"), numeric("Price")], rows);
}

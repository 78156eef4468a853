// A policy's settings in plain words.

import { h } from "./dom.js";
import { number, percent } from "./format.js";

const SETTING_NAMES = {
  model: "Model",
  version: "Model version",
  costs: "Costs",
  prior: "Real-world rate",
  cost_unit: "Currency or unit",
  absent_is_missing: "Absent fields count as missing",
  cost_fields: "Extra fields for costs",
  constraints: "Limits",
  catches: "Actions that count as flagging",
  evidence_dataset: "Data for planning limits",
  id_field: "Decisions are stored by",
  keep_records: "Records are stored",
  on_store_failure: "If storing fails",
  outcome_delay_days: "Days until outcomes are known",
  assume_outcome: "Assumed outcome",
  explore: "Random trials",
  track_prior: "Follows the real-world rate",
  tracking: "Following",
};
const COST_NAMES = {
  false_positive: "false alarm",
  false_negative: "miss",
  true_positive: "catch",
  true_negative: "correct pass",
};
const IN_THE_EDITOR = ["model", "version", "costs", "prior", "cost_unit"];

export const settingName = (key) => SETTING_NAMES[key] ?? key;

/** Whether the policy's prior was stated or tracked, and is not just its model's. */
export const hasOwnPrior = (policy) => ["stated", "tracked"].includes(policy.prior_source);

/** The names of the fields that identify a decision: none, one or several. */
export const idFields = (policy) => [policy.id_field ?? []].flat();

/** The names of the settings that are in force, and that the editor has no control for. */
export function otherSettings(policy) {
  const isSet = (key) => policy[key] && !(key === "on_store_failure" && policy[key] === "fail");
  return Object.keys(SETTING_NAMES).filter((key) => !IN_THE_EDITOR.includes(key) && isSet(key));
}

/** A setting's value, as text or as lines. */
export function settingValue(key, value) {
  if (key === "prior") return priorInWords(value);
  if (value == null) return "not set";
  if (key === "costs") return costsInWords(value);
  if (value.constructor === Object) return lines(value, { nameOf: (part) => part.replaceAll("_", " ") });
  return plain(value);
}

function costsInWords(costs) {
  if (costs.ratio) return `a miss costs ${number(costs.ratio, 6)} false alarms`;
  if (costs.threshold) return `flag above ${percent(costs.threshold, 6)}`;
  if (costs.actions) return lines(costs.actions);
  return lines(costs, { nameOf: (cell) => COST_NAMES[cell] });
}

function priorInWords(prior) {
  if (prior == null) return "the model’s own";
  if (typeof prior === "number") return percent(prior, 4);
  return lines(prior, { formatNumber: percent });
}

/** A line for each key of an object. */
function lines(object, { nameOf = String, formatNumber } = {}) {
  return Object.entries(object).map(([key, value]) => h("div", `${nameOf(key)}: ${plain(value, formatNumber)}`));
}

/** Any JSON value, on one line. */
function plain(value, formatNumber = (amount) => number(amount, 6)) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return formatNumber(value);
  if (Array.isArray(value)) return value.join(", ");
  if (value?.constructor !== Object) return String(value);
  return Object.entries(value)
    .map(([part, inner]) => `${part} ${plain(inner, formatNumber)}`)
    .join(", ");
}

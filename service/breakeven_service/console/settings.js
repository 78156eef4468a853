// A policy's settings in plain words.

import { h } from "./dom.js";
import { number, percent } from "./format.js";

const NAMES = {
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
const PARTS = {
  false_positive: "false alarm",
  false_negative: "miss",
  true_positive: "catch",
  true_negative: "correct pass",
};
const IN_THE_EDITOR = ["model", "version", "costs", "prior", "cost_unit"];

export const settingName = (key) => NAMES[key] ?? key;

/** The names of the settings that are in force, and that the editor has no control for. */
export function otherSettings(policy) {
  const isSet = (key) => policy[key] && !(key === "on_store_failure" && policy[key] === "fail");
  return Object.keys(NAMES).filter((key) => !IN_THE_EDITOR.includes(key) && isSet(key));
}

export function settingValue(key, value) {
  if (value == null) return key === "prior" ? "the model’s own" : "not set";
  if (key === "costs" && value.ratio) return `a miss costs ${number(value.ratio, 6)} false alarms`;
  if (key === "costs" && value.threshold) return `flag above ${percent(value.threshold, 6)}`;
  if (key === "costs") return value.actions ? lines(value.actions) : lines(value, plain, (part) => PARTS[part]);
  if (key === "prior") return typeof value === "number" ? percent(value, 4) : lines(value, (x) => plain(x, percent));
  if (value.constructor === Object) return lines(value, plain, (part) => part.replaceAll("_", " "));
  return plain(value);
}

function lines(parts, show = plain, name = String) {
  return Object.entries(parts).map(([part, value]) => h("div", `${name(part)}: ${show(value)}`));
}

function plain(value, showNumber = (each) => number(each, 6)) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return showNumber(value);
  if (Array.isArray(value)) return value.join(", ");
  if (value?.constructor !== Object) return String(value);
  return Object.entries(value).map(([part, each]) => `${part} ${plain(each, showNumber)}`).join(", ");
}

// The cards of a version's page: its rules, and the way to its rare-case report.

import { list, session } from "../api.js";
import { h } from "../dom.js";
import { count, percent } from "../format.js";
import { submitJob } from "../jobs.js";
import * as ui from "../widgets.js";
import { ruleText } from "./rule-text.js";

export function rulesCard(rules) {
  if (rules.length === 0) return null;
  const about =
    "Each rule that fires raises a record’s chance. The figures are from the rows that chose the rules, so they run high.";
  const rows = rules.map((rule) => [
    ruleText(rule.rule),
    count(rule.rows),
    count(rule.positives),
    percent(rule.precision),
  ]);
  const headings = ["Rule", ui.numeric("Rows"), ui.numeric("Events"), ui.numeric("Precision")];
  return ui.card("Its rules", about, ui.table(headings, rows));
}

export function reportCard(path, version) {
  const content = h("div", ui.scopeNotice("write", "make this report"));
  if (session.can("write")) ui.attempt(content, () => reportForm(path, version));
  return ui.card(
    "What does it miss?",
    "Splits the events into kinds, and shows how many of each the model catches.",
    content,
  );
}

async function reportForm(path, { model, version }) {
  const [policies, datasets] = await Promise.all([list("policies"), list("datasets")]);
  const policiesOnVersion = policies.filter((policy) => policy.model === model && policy.version === version);
  const cuts = [
    ...policiesOnVersion.map(({ name }) => [name, `The policy ${name} flags it`]),
    ["", "Its chance is above the usual rate"],
  ];
  const policy = ui.select(cuts);
  const dataset = ui.select([["", "Its held-out rows"], ...ui.namesAsOptions(datasets)]);
  return ui.form(
    "Find the rare cases",
    () => submitJob(`${path}/rare-cases`, { policy: policy.value || null, dataset: dataset.value || null }),
    h("div.fields", ui.field("An event is caught if", policy), ui.field("Labelled rows", dataset)),
  );
}

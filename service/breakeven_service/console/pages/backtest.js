// What the live policy does on labelled rows, by period or by group.

import { call, list, session } from "../api.js";
import { fill, h } from "../dom.js";
import { between, count, number, perThousand, percent } from "../format.js";
import * as ui from "../widgets.js";

const DECISIONS = "past decisions"; // No dataset's name has a space.

export async function backtestTab(policy) {
  const datasets = session.isLimited() ? [] : await list("datasets");
  const source = ui.select([
    ["", "The model’s held-out rows"],
    ...(policy.id_field ? [[DECISIONS, "Past decisions, with their outcomes"]] : []),
    ...ui.namesAsOptions(datasets),
  ]);
  const by = h("input", { maxlength: 200, placeholder: "Such as month" });
  const rate = ui.select([
    ["", "The stated rate, if there is one"],
    ["observed", "The rows’ own rate"],
  ]);
  const results = h("div.stack");

  async function run() {
    fill(results);
    const rows = source.value === DECISIONS ? { decisions: {} } : { dataset: source.value || null };
    const request = { ...rows, by: by.value.trim() || null, prior: rate.value || null };
    fill(results, report(await call("POST", `policies/${policy.name}/evaluation`, request), policy.cost_unit));
  }

  const fields = h(
    "div.fields",
    ui.field("Labelled rows", source),
    ui.field("Group by", by, "A column, or day, week or month."),
    ui.field("Cost them at", rate),
  );
  const about = "What this policy would have cost on rows whose outcomes are known.";
  return h("div.stack", ui.card("Backtest", about, ui.form("Run the backtest", run, fields)), results);
}

function report(evaluation, unit) {
  const { performance } = evaluation;
  const cost = (value) => perThousand(value, unit);
  return [
    ui.warnings(evaluation.warnings),
    h(
      "div.stats",
      ui.stat(
        "Cost per 1,000 records",
        cost(performance.cost_per_record),
        `Likely ${between(performance.intervals.cost_per_record, cost)}.`,
      ),
      ui.stat("Savings", percent(performance.savings), `Against “${performance.best_constant_action}” for everyone.`),
      ui.stat("Observed rate", percent(evaluation.observed_prior), `Costed at ${percent(evaluation.prior)}.`),
    ),
    h("p.hint", evaluation.selection.summary),
    evaluation.groups && ui.card(null, null, groupTable(evaluation, cost)),
  ];
}

function groupTable({ by, groups }, cost) {
  const titles = ["Rows", "Observed rate", "Predicted rate", "Cost per 1,000", "Likely range", "Events caught", "AUC"];
  const rows = groups.map(({ performance, metrics, ...group }) => [
    group.group ?? h("span.hint", "No value"),
    count(group.rows),
    percent(group.observed_prior),
    percent(group.mean_probability),
    cost(performance.cost_per_record),
    h("span.hint", between(performance.intervals.cost_per_record, cost)),
    percent(performance.recall),
    number(metrics.auc),
  ]);
  return ui.table([by, ...titles.map((title) => ui.numeric(title))], rows);
}

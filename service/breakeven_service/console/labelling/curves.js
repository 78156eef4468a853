// Learning curves: is more data worth buying? The form that asks, and the page that answers.

import { get, list } from "../api.js";
import { chart } from "../chart.js";
import { fill, h } from "../dom.js";
import { between, count, money, number, perThousand } from "../format.js";
import { resultPage, submitJob } from "../jobs.js";
import * as ui from "../widgets.js";

const TITLE = "Is more data worth buying?";
const MAX_CLASSES = 20;

const amountInput = (properties) => h("input", { type: "number", min: 0.000001, step: "any", ...properties });

export async function curvesFormPage(name) {
  const [dataset, policies] = await Promise.all([get(`datasets/${name}`), list("policies")]);
  const target = ui.select([["", "Choose a column"], ...ui.namesAsOptions(dataset.columns)], "", { required: true });
  const policy = ui.select([["", "None: use the ratio below"], ...ui.namesAsOptions(policies)]);
  const ratio = amountInput({ value: 20, required: true });
  const ratioField = ui.field("Cost of a miss, in false alarms", ratio);
  const budget = amountInput();
  const prices = labelPrices(name, target);
  policy.addEventListener("change", () => {
    ratio.disabled = policy.value !== "";
    ratioField.hidden = ratio.disabled;
  });

  function measure() {
    const request = {
      dataset: name,
      target: target.value,
      budget: budget.valueAsNumber || null,
      label_cost: prices.value(),
    };
    if (policy.value) request.policy = policy.value;
    else request.costs = { ratio: ratio.valueAsNumber };
    return submitJob("learning-curves", request);
  }
  const form = ui.form(
    "Measure",
    measure,
    ui.field("Column to predict", target),
    ui.field("Costs and real-world rate from the policy", policy),
    ratioField,
    prices.element,
    ui.field(
      "Budget for more labels",
      budget,
      "In the same units as the costs. Empty: what the rows at hand would cost.",
    ),
  );
  const about = "Fits on fewer rows of each class, to see what more of them would save.";
  return h(
    "div.narrow",
    ui.heading(TITLE, ["For ", ui.link(`datasets/${name}`, name)]),
    ui.card(null, about, ui.scopeNotice("write", "measure") ?? form),
  );
}

/** An input for the price of a label of each class in whichever column `target` names. `value()` is the `label_cost`. */
function labelPrices(dataset, target) {
  const element = h("div.fields");
  let prices = [];

  async function showInputs() {
    let classes = [];
    if (target.value) {
      const { column, values } = await get(`datasets/${dataset}/values`, { column: target.value });
      if (column !== target.value) return; // another was chosen meanwhile
      if (values.length <= MAX_CLASSES) classes = values.map(({ value }) => value);
    }
    prices = classes.map((label) => ({ label, input: amountInput({ value: 1, required: true }) }));
    fill(
      element,
      prices.map(({ label, input }) => ui.field(`Cost of one more “${label}”`, input)),
    );
  }
  function value() {
    if (prices.length === 0) return 1;
    return Object.fromEntries(prices.map(({ label, input }) => [label, input.valueAsNumber]));
  }
  target.addEventListener("change", () => showInputs().catch((error) => fill(element, ui.problem(error))));
  return { element, value };
}

export const curvesPage = resultPage("learning-curves", (study) => {
  const cost = (value) => perThousand(value, study.cost_unit);
  const today = study.cost_per_record;
  return [
    ui.heading(TITLE, ["For ", ui.link(`datasets/${study.dataset}`, study.dataset)]),
    ui.notice(study.confident ? "good" : "info", study.summary),
    ui.warnings(study.warnings),
    h(
      "div.stats",
      ui.stat("Cost per 1,000 records today", cost(today.value), between([today.low, today.high], cost)),
      ui.stat("With no model", cost(study.constant_cost_per_record), "one action for every record"),
      ui.stat("Budget", money(study.budget, study.cost_unit), "for more labels"),
    ),
    purchasesCard(study, cost),
    h(
      "div.pair",
      study.curves.map((curve) => curveCard(curve, study)),
      progressiveSamplingCard(study, cost),
    ),
  ];
});

const classHeadings = (study) => Object.keys(study.rows).map((label) => ui.numeric(`Rows of “${label}”`));
const classCounts = (study, rows) => Object.keys(study.rows).map((label) => count(rows[label]));

function purchasesCard(study, cost) {
  function row(title, { rows, gain_per_record: gain, break_even_records: records }) {
    const repaidAfter = records == null ? "not clear" : `${count(records)} records`;
    return [title, ...classCounts(study, rows), cost(gain.value), between([gain.low, gain.high], cost), repaidAfter];
  }
  const rows = [];
  if (study.recommendation) rows.push(row("The best mix", study.recommendation));
  if (study.at_random) rows.push(row("At random", study.at_random));
  if (rows.length === 0) return null;
  const headings = [
    "Purchase",
    ...classHeadings(study),
    ui.numeric("Saves per 1,000 records"),
    ui.numeric("95% interval"),
    ui.numeric("Repaid after"),
  ];
  return ui.card("What the budget buys", "A forecast from the curves below.", ui.table(headings, rows));
}

function progressiveSamplingCard(study, cost) {
  const rows = study.progressive_sampling.map((step) => [
    ...classCounts(study, step.rows),
    cost(step.cost_per_record.value),
  ]);
  const about = "Buys from the rows at hand. Each step doubles the outlay, on the mix that then costs least.";
  return ui.card(
    "Progressive sampling",
    about,
    ui.table([...classHeadings(study), ui.numeric("Cost per 1,000 records")], rows),
  );
}

/** One range for every curve, so that they can be compared. */
function sharedCostRange(study) {
  const costs = study.curves.flatMap((curve) => curve.points.map((point) => point.cost_per_record));
  const low = Math.min(...costs.map((cost) => cost.low));
  const high = Math.max(...costs.map((cost) => cost.high));
  const margin = (high - low) / 20 || 1;
  return [low - margin, high + margin];
}

/** `varies` is the class whose rows the curve adds, or null for all of them. */
function curveCard({ varies, points }, study) {
  const variesAll = varies === null;
  const title = variesAll ? "More of every class" : `More of “${varies}”`;
  const total = (rows) => Object.values(rows).reduce((sum, classRows) => sum + classRows);
  const sizes = points.map(({ rows }) => (variesAll ? total(rows) : rows[varies]));
  const costs = points.map((point) => point.cost_per_record);
  const line = { label: "Held-out cost", colour: "accent", points: true };
  const bound = { label: "95% interval", colour: "neutral", dash: true };
  const plot = chart({
    label: `Cost by rows fitted. ${title}`,
    x: {
      label: "Rows fitted",
      format: count,
      log: true,
      ticks: () => sizes,
      range: (low, high) => [low / 1.1, high * 1.1],
    },
    y: {
      label: "Cost per 1,000 records",
      format: (value) => number(1000 * value),
      range: () => sharedCostRange(study),
    },
    series: [line, bound, bound],
    legend: [line, bound],
  });
  const columns = [
    sizes,
    costs.map((cost) => cost.value),
    costs.map((cost) => cost.low),
    costs.map((cost) => cost.high),
  ];
  const about = variesAll
    ? "A curve that still falls at its right end promises more."
    : "The other classes keep all their rows.";
  return ui.card(title, about, plot.set(columns));
}

// Asks for a comparison of strategies on a dataset.

import { get, list } from "../api.js";
import { h } from "../dom.js";
import { byline, sentence } from "../format.js";
import { submitJob } from "../jobs.js";
import { columnsCard, fitFields } from "../pages/dataset.js";
import * as ui from "../widgets.js";

export async function comparePage(name) {
  const [dataset, strategies, jobs] = await Promise.all([
    get(`datasets/${name}`),
    list("strategies"),
    get("comparisons", { limit: 30 }),
  ]);
  const columns = columnsCard(dataset);
  const choices = strategiesCard(strategies);
  const about =
    "Should you use SMOTE? Each remedy for a rare event is tried on the same rows, with its bias removed, and judged by your costs.";
  return [
    ui.heading(["Compare strategies on ", ui.link(`datasets/${name}`, name)], about),
    h(
      "div.split",
      ui.card(
        "What to compare on",
        null,
        ui.scopeNotice("write", "compare") ?? requestForm(dataset, columns.checkboxes, choices),
      ),
      h(
        "div.stack",
        earlierCard(jobs.items.filter((job) => job.request.dataset === name)),
        choices.element,
        columns.element,
      ),
    ),
  ];
}

function requestForm(dataset, checkboxes, choices) {
  const { main, more, settings } = fitFields(dataset, checkboxes);
  const miss = h("input", { value: "20", required: true });
  const alarm = h("input", { value: "1", required: true });
  const minutes = h("input", { type: "number", value: 5, min: 0.01, max: 1440, step: "any", required: true });
  const numberOrFormula = ({ value }) => (value.trim() && Number.isFinite(Number(value)) ? Number(value) : value);

  async function compare() {
    const strategies = choices.ticked();
    if (!strategies.length) throw new Error("Tick at least one strategy.");
    const costs = { false_negative: numberOrFormula(miss), false_positive: numberOrFormula(alarm) };
    const request = {
      ...settings(),
      costs,
      strategies: choices.areAllTicked() ? null : strategies,
      budget_seconds: 60 * minutes.value,
    };
    await submitJob("comparisons", request);
  }
  return ui.form(
    "Compare",
    compare,
    main,
    ui.field("Cost of a miss", miss, "A number, or a formula of the columns, such as 0.5 * amount."),
    ui.field("Cost of a false alarm", alarm),
    ui.disclosure(
      "More options",
      ui.field("Time budget (minutes)", minutes, "Strategies that have not finished by then are left out."),
      more,
    ),
  );
}

/** The card of a checkbox for each strategy, and functions that say which are ticked. */
function strategiesCard(strategies) {
  const boxes = new Map(strategies.map(({ name }) => [name, h("input", { type: "checkbox", checked: true })]));
  const tickAll = (checked) => () => boxes.forEach((box) => (box.checked = checked));
  const families = [...Map.groupBy(strategies, (strategy) => strategy.family)].map(([family, members]) =>
    h(
      "fieldset.family",
      h("legend", sentence(family)),
      members.map(({ name, summary }) => h("label.check", { title: summary }, boxes.get(name), name)),
    ),
  );
  const ticked = () => [...boxes.keys()].filter((name) => boxes.get(name).checked);
  const areAllTicked = () => ticked().length === boxes.size;
  const shortcuts = h(
    "div.row",
    ui.button("Tick all", tickAll(true), { class: "quiet" }),
    ui.button("Tick none", tickAll(false), { class: "quiet" }),
  );
  return { ticked, areAllTicked, element: ui.card("Strategies", null, shortcuts, h("div.families", families)) };
}

function earlierCard(jobs) {
  const rows = jobs.map((job) => [
    ui.link(`comparison/${job.id}`, byline(job)),
    job.request.target,
    job.result?.winner ?? sentence(job.state),
  ]);
  return rows.length > 0 && ui.card("Earlier comparisons", null, ui.table(["Started", "Predicts", "Winner"], rows));
}

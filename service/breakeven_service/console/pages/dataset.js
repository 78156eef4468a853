// How a dataset's columns were read, and training on it.

import { get, list, session } from "../api.js";
import { h } from "../dom.js";
import { TYPE_NAMES, byline, count, percent, plural } from "../format.js";
import { historyFields } from "../history.js";
import { submitJob } from "../jobs.js";
import { monotoneFields } from "../monotone.js";
import { validationFields } from "../validation.js";
import * as ui from "../widgets.js";

const STUDIES = {
  compare: "Compare strategies",
  associations: "Rare associations",
  discover: "Discover rare groups",
  curves: "Is more data worth buying?",
};
const CAPABILITIES = {
  monotone: "monotone features",
  text: "text",
  codes: "codes and combinations",
  date_gaps: "gaps between dates",
};
const AUTOMATIC = ["", "Choose for me"];

export async function datasetPage(name) {
  const [dataset, strategies] = await Promise.all([get(`datasets/${name}`), list("strategies")]);
  const columns = columnsCard(dataset);
  const studies = Object.entries(STUDIES).map(([path, text]) =>
    h("a.button", { href: `#/datasets/${name}/${path}` }, text),
  );
  const training = ui.scopeNotice("write", "train") ?? trainingForm(dataset, columns.checkboxes, strategies);
  return [
    ui.heading(name, `${plural(dataset.rows, "row")}, uploaded ${byline(dataset)}`),
    ui.warnings(dataset.warnings),
    session.can("write") && h("div.row", studies),
    h("div.split", ui.card("Train a model", null, training), columns.element),
  ];
}

/** The card of a dataset's columns, and by column the checkbox that says whether to learn from it. */
export function columnsCard(dataset) {
  const disabled = !session.can("write");
  // A dataset that was made from decisions brings settings of its own.
  const { features, ignore, weight } = dataset.settings ?? {};
  const isUsed = (name) => name !== weight && (features?.includes(name) ?? !ignore?.includes(name));
  const checkbox = (name) =>
    h("input", { type: "checkbox", checked: isUsed(name), disabled, "aria-label": `Learn from ${name}` });
  const checkboxes = new Map(dataset.columns.map(({ name }) => [name, checkbox(name)]));
  const rows = dataset.columns.map((column) => [
    column.name,
    ui.badge(TYPE_NAMES[column.type]),
    column.missing ? `${count(column.missing)} (${percent(column.missing / dataset.rows, 2)})` : "none",
    column.name !== "chosen_from" && checkboxes.get(column.name),
  ]);
  const advice = "Untick any column that is not known at the moment of deciding.";
  return {
    checkboxes,
    element: ui.card(
      "How the columns were read",
      advice,
      ui.table(["Column", "Read as", ui.numeric("Missing"), ui.numeric("Learn from")], rows),
    ),
  };
}

/** What every fit is asked: the `main` fields, `more` of them, and a function that gives their `settings`. */
export function fitFields(dataset, checkboxes) {
  const columns = [...checkboxes.keys()].map((name) => [name, name]);
  const target = ui.select([["", "Choose a column"], ...columns], dataset.settings?.target ?? "", { required: true });
  const { positive, output } = eventChooser(dataset, target, checkboxes);
  const rate = h("input", { type: "number", min: 0.000001, max: 99.9999, step: "any" });
  const validation = validationFields(columns, dataset.settings);

  function settings() {
    const isIgnored = (name) => !checkboxes.get(name).checked && name !== target.value;
    return {
      dataset: dataset.name,
      features: null,
      ignore: [...checkboxes.keys()].filter(isIgnored),
      prior: rate.value ? rate.value / 100 : null,
      target: target.value || null,
      positive: positive.value || (target.value === dataset.settings?.target ? dataset.settings.positive : null),
      ...validation.settings(),
    };
  }
  const main = [
    ui.field("Column to predict", target, "The one that says how each case turned out."),
    output,
    ui.field("Event to catch", positive, "The rare outcome, such as fraud. Also called the positive class."),
    ui.field("Real-world rate (%)", rate, "Only if this file has more or fewer of the event than real life."),
  ];
  return { main, more: validation.fields, delayField: validation.delayField, settings };
}

function trainingForm(dataset, checkboxes, strategies) {
  const { main, more, delayField, settings } = fitFields(dataset, checkboxes);
  const effort = ui.select([
    ["default", "Thorough"],
    ["fast", "Quick: one small model"],
  ]);
  const strategy = ui.select(strategies.map(({ name, family }) => [name, `${name} (${family})`]));
  strategy.addEventListener("change", () => (effort.disabled = strategy.selectedIndex > 0));
  const model = ui.nameInput(dataset.name);
  const monotone = monotoneFields(dataset, model);
  const history = historyFields(model, delayField.querySelector("input"));

  async function train() {
    const inherited = { monotone: await monotone.setting(), history: await history.setting() };
    await submitJob(`models/${model.value}/versions`, {
      ...settings(),
      ...inherited,
      effort: effort.value,
      strategy: strategy.value,
    });
  }
  return ui.form(
    "Train",
    train,
    main,
    ui.field("Model name", model, "An existing name gets a new version. No live policy changes."),
    history.element,
    delayField,
    ui.disclosure(
      "More options",
      ui.field("Strategy", strategy, "Keep the default, unless a comparison says otherwise."),
      strategyLimits(strategy, strategies),
      ui.field("Effort", effort),
      more.filter((field) => field !== delayField),
    ),
    monotone.element,
  );
}

/** A line that says what the strategy chosen in `select` cannot use. */
function strategyLimits(select, strategies) {
  const line = h("p.hint", { hidden: true });
  select.addEventListener("change", () => {
    const canUse = strategies[select.selectedIndex].can_use;
    const lacking = Object.keys(CAPABILITIES).filter((capability) => !canUse.includes(capability));
    line.hidden = lacking.length === 0;
    line.textContent = `It cannot use ${lacking.map((capability) => CAPABILITIES[capability]).join(", nor ")}.`;
  });
  return line;
}

/** A list to pick the positive class from, which offers the values of whichever column `target` names. */
function eventChooser(dataset, target, checkboxes) {
  const positive = ui.select([AUTOMATIC]);
  const output = h("div.output");
  async function offerValues() {
    for (const [name, box] of checkboxes) box.hidden = name === target.value;
    ui.setOptions(positive, [AUTOMATIC]);
    if (!target.value) return null;
    const { column, distinct, values } = await get(`datasets/${dataset.name}/values`, { column: target.value });
    if (column !== target.value) return null; // another was chosen meanwhile
    if (distinct > values.length) return ui.warnings([`It has ${count(distinct)} values. An outcome has only a few.`]);
    const describe = ({ value, rows }) => `${value}: ${plural(rows, "row")}, ${percent(rows / dataset.rows, 2)}`;
    ui.setOptions(positive, [AUTOMATIC, ...values.toReversed().map((entry) => [entry.value, describe(entry)])]);
    return null;
  }
  target.addEventListener("change", () => ui.attempt(output, offerValues));
  return { positive, output };
}

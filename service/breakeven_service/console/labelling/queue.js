// The label queue: asking for one on a policy's tab, and answering it.

import { get, list, session } from "../api.js";
import { h } from "../dom.js";
import { className, percent, plural } from "../format.js";
import { resultPage, submitJob } from "../jobs.js";
import { hasOwnPrior } from "../settings.js";
import * as ui from "../widgets.js";
import { answersFor } from "./answers.js";
import { batchSizeInput, lastBatchNotice, savingForm, startBatch } from "./batches.js";
import { sheet } from "./sheet.js";

const ABOUT = "The rows whose labels would teach the model most: near this policy’s cut, and unlike each other.";
const purposeOf = (policy) => `queue/${policy}`;

function askForBatch(policy, dataset, size) {
  const answered = answersFor(purposeOf(policy), dataset).all();
  const skip = answered.map(({ row }) => row);
  return startBatch(`policies/${policy}/label-queue`, { dataset: dataset.name, size, skip }, purposeOf(policy));
}

export async function queueTab(policy, version) {
  if (!session.can("write")) return ui.scopeNotice("write", "label rows");
  if (session.isLimited()) {
    return ui.notice("info", "To label rows, sign in with a key that is not limited to some policies.");
  }
  const findColumn = (dataset, name) =>
    dataset.columns.find((column) => column.name.toLowerCase() === name?.toLowerCase());
  const unlabelledRows = (dataset) => findColumn(dataset, version.settings.target)?.missing ?? dataset.rows;
  const datasets = (await list("datasets"))
    .filter((dataset) => unlabelledRows(dataset) && version.features.every(({ name }) => findColumn(dataset, name)))
    .toSorted((one, other) => other.created_at.localeCompare(one.created_at));
  if (!datasets.length) {
    const advice = "Upload rows that have this model’s columns and no labels yet.";
    return ui.empty("There are no rows to label", advice, ui.linkButton("datasets", "Upload a file"));
  }
  const pool = ui.select(
    datasets.map((dataset, index) => [
      index,
      `${dataset.name}: ${plural(unlabelledRows(dataset), "row")} with no label`,
    ]),
  );
  const size = batchSizeInput(50);
  const form = ui.form(
    "Pick the rows",
    () => askForBatch(policy.name, datasets[pool.value], size.valueAsNumber),
    ui.field("Pick from", pool),
    ui.field("How many", size, "Several small batches, with training in between, teach more than one large one."),
  );
  return [lastBatchNotice(purposeOf(policy.name)), h("div.pair", ui.card("Label rows", ABOUT, form))];
}

function trainingForm(dataset, policy) {
  const hasOwnRate = hasOwnPrior(policy) && typeof policy.prior === "number";
  const usePolicyRate = h("input", { type: "checkbox", checked: hasOwnRate });
  function train() {
    const request = { dataset: dataset.name };
    if (usePolicyRate.checked) request.prior = policy.prior;
    return submitJob(`models/${policy.model}/versions`, request);
  }
  return ui.form(
    `Train ${policy.model} on it`,
    train,
    hasOwnRate && h("label.check", usePolicyRate, `The new rows come from where the rate is ${percent(policy.prior)}`),
    h("p.hint", "The policy keeps its version until you choose the new one."),
  );
}

export const queuePage = resultPage("label-queue", async (queue, request) => {
  const [dataset, policy] = await Promise.all([get(`datasets/${queue.dataset}`), get(`policies/${queue.policy}`)]);
  const version = await get(`models/${policy.model}/versions/${policy.version}`);
  const answers = answersFor(purposeOf(policy.name), dataset);
  // The model's own guess is not shown, so that it cannot sway the answer.
  const labels = queue.classes.map((label) => ({ label, text: className(label, version) }));
  const { record, overview } = sheet({ items: queue.items, answers, choices: () => labels });
  const saving = await savingForm({
    from: dataset.name,
    answers,
    namedAfter: version.settings.dataset ?? dataset.name,
    request: () => ({ policy: policy.name }),
    nextStep: (labelled) => trainingForm(labelled, policy),
  });
  const about =
    "The new dataset has the rows that the model was trained on, and your labels. Those help the fit, and stay out of calibration.";
  const more = ui.form("Pick more rows", () => askForBatch(policy.name, dataset, request.size));
  return [
    ui.heading("Label rows", [
      "From ",
      ui.link(`datasets/${dataset.name}`, dataset.name),
      ", for ",
      ui.link(`policies/${policy.name}/labels`, policy.name),
    ]),
    ui.warnings(queue.warnings),
    h(
      "div.labelling",
      record,
      h("div.stack", overview, ui.card("Use the labels", about, ui.scopeNotice("write", "use them") ?? [saving, more])),
    ),
  ];
});

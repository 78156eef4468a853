// What the label queue and discovery share: asking for a batch of rows, and saving its labels as a dataset.

import { call, list } from "../api.js";
import { h } from "../dom.js";
import { startJob } from "../jobs.js";
import * as ui from "../widgets.js";
import { lastJob } from "./answers.js";

/** Starts the job that picks a batch, and remembers it under `purpose`. */
export async function startBatch(path, request, purpose) {
  const job = await startJob(path, request);
  lastJob.set(purpose, job.id);
}

/** A link back to the last batch for this purpose, if there was one. */
export function lastBatchNotice(purpose) {
  const id = lastJob.get(purpose);
  return id && ui.notice("info", ui.link(`jobs/${id}`, "Carry on with the last batch"));
}

export const batchSizeInput = (value) =>
  h("input", { type: "number", value, min: 1, max: 5000, step: 1, required: true });

/**
 * A form that makes a dataset of the labels so far, for rows of the dataset `from`. It is named after `namedAfter`.
 * `request()` gives more fields of the request, and `nextStep(dataset)` what to show once it is made.
 */
export async function savingForm({ from, answers, namedAfter, request, nextStep, fields }) {
  const datasets = await list("datasets");
  const takenNames = new Set(datasets.map((dataset) => dataset.name));
  const name = ui.nameInput(nextFreeName(namedAfter, takenNames));
  async function save() {
    const body = { name: name.value, labels: answers.labelled(), ...request() };
    if (!body.labels.length) return ui.notice("warn", "Label some rows first.");
    const dataset = await call("POST", `datasets/${from}/labels`, body);
    takenNames.add(dataset.name);
    name.value = nextFreeName(namedAfter, takenNames);
    const text = h(
      "p",
      "Made ",
      ui.link(`datasets/${dataset.name}`, dataset.name),
      `, with ${body.labels.length} of your labels.`,
    );
    return h("div.stack", ui.notice("good", text), ui.warnings(dataset.warnings), nextStep?.(dataset));
  }
  return ui.form("Make the dataset", save, fields, ui.field("Name of the new dataset", name));
}

/** After "loans" or "loans-2", the first of "loans-2", "loans-3" and so on that is free. */
function nextFreeName(name, takenNames) {
  const stem = name.replace(/-\d+$/, "").slice(0, 90);
  let number = 2;
  while (takenNames.has(`${stem}-${number}`)) number++;
  return `${stem}-${number}`;
}

// Discovery: rows from dense spots, a batch at a time, each batch knowing the answers before it.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { resultPage } from "../jobs.js";
import * as ui from "../widgets.js";
import { answersFor } from "./answers.js";
import { batchSizeInput, lastBatchNotice, savingForm, startBatch } from "./batches.js";
import { sheet } from "./sheet.js";

const PURPOSE = "discovery";
const ORDINARY = "ordinary";
const TITLE = "Discover rare groups";

function askForBatch(dataset, { size, ignore, features }) {
  const request = { size, ignore, features, ordinary: ORDINARY, labelled: answersFor(PURPOSE, dataset).all() };
  return startBatch(`datasets/${dataset.name}/discover`, request, `${PURPOSE}/${dataset.name}`);
}

export async function discoverFormPage(name) {
  const dataset = await get(`datasets/${name}`);
  const boxes = dataset.columns.map((column) => ({
    column: column.name,
    box: h("input", { type: "checkbox", checked: true }),
  }));
  const unticked = () => boxes.filter(({ box }) => !box.checked).map(({ column }) => column);
  const size = batchSizeInput(10);
  const form = ui.form(
    "Look for groups",
    () => askForBatch(dataset, { size: size.valueAsNumber, ignore: unticked() }),
    ui.field("Rows in a batch", size),
    ui.disclosure(
      "Columns to look at",
      boxes.map(({ column, box }) => h("label.check", box, column)),
    ),
  );
  const about =
    "Finds small groups of rows that are much alike, even among ordinary ones, and asks you about one row of each. It needs no labels.";
  return h(
    "div.narrow",
    ui.heading(TITLE, ["In ", ui.link(`datasets/${name}`, name)]),
    lastBatchNotice(`${PURPOSE}/${name}`),
    ui.card(null, about, ui.scopeNotice("write", "look for groups") ?? form),
  );
}

function describe(item) {
  if (!item.confident) return "A guess: this spot may be chance, or one that was asked about already.";
  return `About ${count(item.group_rows)} rows lie here, ${number(item.density_ratio, 2)} times as densely as just outside.`;
}

export const discoveryPage = resultPage(PURPOSE, async (batch, request) => {
  const dataset = await get(`datasets/${batch.dataset}`);
  const answers = answersFor(PURPOSE, dataset);
  const knownLabels = new Set([ORDINARY]); // it only grows, so that no label's key changes while the page is open
  function choices() {
    for (const { label } of answers.labelled()) knownLabels.add(label);
    return [...knownLabels].map((label) => ({ label, text: label }));
  }
  const { record, overview } = sheet({ items: batch.items, answers, choices, describe, canAddLabels: true });
  const taken = new Set(dataset.columns.map(({ name }) => name.toLowerCase()));
  const target = h("input", {
    value: ["label", "group", "found_group"].find((name) => !taken.has(name)),
    required: true,
  });
  const saving = await savingForm({
    from: dataset.name,
    answers,
    namedAfter: dataset.name,
    request: () => ({ target: target.value }),
    fields: ui.field("Column for the labels", target),
  });
  const more = ui.form("Next batch", () => askForBatch(dataset, request));
  const about = "The next batch leaves out each group that you have named.";
  return [
    ui.heading(TITLE, ["In ", ui.link(`datasets/${dataset.name}`, dataset.name)]),
    ui.warnings(batch.warnings),
    h(
      "div.labelling",
      record,
      h(
        "div.stack",
        overview,
        ui.card(
          "Go on",
          about,
          ui.scopeNotice("write", "go on") ?? [more, ui.disclosure("Keep the labels as a dataset", saving)],
        ),
      ),
    ),
  ];
});

// The list of datasets, and uploading one.

import { list, send } from "../api.js";
import { h } from "../dom.js";
import { filePicker } from "../files.js";
import { byline, count, nameFrom } from "../format.js";
import { go } from "../navigation.js";
import { card, empty, field, form, heading, link, nameInput, numeric, scopeNotice, table } from "../widgets.js";

export async function datasetsPage() {
  const datasets = await list("datasets");
  const rows = datasets.map((dataset) => [
    link(`datasets/${dataset.name}`, dataset.name),
    count(dataset.rows),
    count(dataset.columns.length),
    byline(dataset),
  ]);
  return [
    heading("Data", "Past cases to learn from: one row each, with a column that says how it turned out."),
    h(
      "div.split",
      card("Upload a file", null, scopeNotice("write", "upload") ?? uploadForm()),
      rows.length
        ? card("Datasets", null, table(["Name", numeric("Rows"), numeric("Columns"), "Uploaded"], rows))
        : empty("No data yet", "Upload a file as it is. There is no need to balance or clean it first."),
    ),
  ];
}

function uploadForm() {
  const name = nameInput();
  const picker = filePicker({
    hint: "Excel (.xlsx), CSV, JSON Lines, Parquet or Arrow.",
    onchange: (file) => (name.value = nameFrom(file?.name.split(".")[0] ?? "")),
    withTypes: true,
  });
  async function upload(body, query) {
    await send("PUT", `datasets/${name.value}`, { body, query });
    go(`datasets/${name.value}`);
  }
  return form("Upload", () => picker.read(upload), picker.input, field("Name", name), picker.options);
}

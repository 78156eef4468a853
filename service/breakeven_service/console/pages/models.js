// The list of models, and of recent jobs that are unfinished or failed.

import { get, list } from "../api.js";
import { h } from "../dom.js";
import { byline, percent, sentence } from "../format.js";
import { isUnfinished } from "../jobs.js";
import { card, empty, heading, link, linkButton, numeric, table } from "../widgets.js";

export async function modelsPage() {
  const [models, jobs] = await Promise.all([list("models"), get("jobs", { limit: 20 })]);
  function versionLinks({ name, versions }) {
    const links = versions.toReversed().map((number) => link(`models/${name}/${number}`, `v${number}`));
    return h("div.row", links);
  }
  const rows = models.map((model) => [
    link(`models/${model.name}/${model.latest_version}`, model.name),
    versionLinks(model),
  ]);
  const notable = jobs.items.filter((job) => isUnfinished(job) || job.state === "failed");
  const jobRows = notable.map((job) => [
    link(`jobs/${job.id}`, job.request.model ?? job.kind),
    sentence(job.state),
    percent(job.progress, 2),
    byline(job),
  ]);
  const train = linkButton("datasets", "Train a model");
  return [
    heading(
      "Models",
      "A model says how likely the event is. It knows nothing of your costs.",
      rows.length > 0 && train,
    ),
    jobRows.length > 0 && card("Recent training", null, table(["Model", "State", numeric("Done"), "Started"], jobRows)),
    rows.length
      ? card(null, null, table(["Model", "Versions"], rows))
      : empty("No models yet", "Upload past cases, then choose the column to predict.", train),
  ];
}

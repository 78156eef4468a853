import { get, list } from "../api.js";
import { h } from "../dom.js";
import { byline, percent, sentence } from "../format.js";
import { card, empty, heading, link, linkButton, table } from "../widgets.js";
import { isUnfinished } from "./job.js";

export async function modelsPage() {
  const [models, jobs] = await Promise.all([list("models"), get("jobs", { limit: 20 })]);
  const versions = ({ name, versions: numbers }) =>
    h("div.row", numbers.toReversed().map((number) => link(`models/${name}/${number}`, `v${number}`)));
  const rows = models.map((each) => [link(`models/${each.name}/${each.latest_version}`, each.name), versions(each)]);
  const notable = jobs.items.filter((job) => isUnfinished(job) || job.state === "failed");
  const jobRows = notable.map((job) => [
    link(`jobs/${job.id}`, job.request.model ?? job.kind),
    sentence(job.state),
    percent(job.progress, 2),
    byline(job),
  ]);
  const train = linkButton("datasets", "Train a model");
  return [
    heading("Models", "A model says how likely the event is. It knows nothing of your costs.", rows.length > 0 && train),
    jobRows.length > 0 && card("Recent training", null, table(["Model", "State", ">Done", "Started"], jobRows)),
    rows.length
      ? card(null, null, table(["Model", "Versions"], rows))
      : empty("No models yet", "Upload past cases, then choose the column to predict.", train),
  ];
}

// Watches a job until it ends.

import { call, get, session } from "../api.js";
import { fill, h } from "../dom.js";
import { byline, percent, sentence } from "../format.js";
import { deleteJobButton, isUnfinished } from "../jobs.js";
import { currentVisit } from "../navigation.js";
import { attempt, button, card, heading, link, notice } from "../widgets.js";

const POLL_MS = 500;
const KINDS_THAT_MAKE_VERSIONS = ["training", "import", "recalibration"];

function resultAddress(job) {
  if (KINDS_THAT_MAKE_VERSIONS.includes(job.kind)) return `models/${job.result.model}/${job.result.version}`;
  return `${job.kind}/${job.id}`;
}

export async function jobPage(id) {
  const visit = currentVisit();
  const first = await get(`jobs/${id}`);
  const bar = h("progress", { "aria-label": "Progress" });
  const stage = h("p", { role: "status" });
  const output = h("div");
  const cancel = button("Cancel", () => attempt(output, cancelJob));

  async function cancelJob() {
    await call("POST", `jobs/${id}/cancel`);
  }
  function show(job) {
    if (visit.aborted) return;
    bar.value = job.progress;
    cancel.hidden = !isUnfinished(job) || !session.can("write");
    const text = job.state === "running" ? `${sentence(job.stage)} · ${percent(job.progress, 2)}` : sentence(job.state);
    if (stage.textContent !== text) stage.textContent = text; // or a screen reader would say it again
    if (isUnfinished(job)) {
      setTimeout(() => poll(job), POLL_MS);
    } else if (job.result) {
      location.replace(`#/${resultAddress(job)}`);
    } else {
      const back = h("p", link("datasets", "Back to the data"));
      fill(output, job.error && notice("bad", job.error.detail), back, deleteJobButton(id));
    }
  }
  /** If the server does not answer, the job is shown as it last was, and asked for again. */
  async function poll(lastKnown) {
    show(await get(`jobs/${id}`).catch(() => lastKnown));
  }
  show(first);
  const about = "You can leave this page. The work carries on, and is listed under Models.";
  return h(
    "div.narrow",
    heading(sentence(first.kind.replace("-", " ")), `Started ${byline(first)}`),
    card(null, about, bar, stage, h("div", cancel), output),
  );
}

// Starting a job, and showing its result.

import { call, get, send, session } from "./api.js";
import { h } from "./dom.js";
import { go } from "./navigation.js";
import { attempt, button } from "./widgets.js";

export const isUnfinished = (job) => ["queued", "running"].includes(job.state);

/** Starts a job and goes to the page of its progress. Resolves to the job. */
export async function startJob(path, request) {
  const job = await call("POST", path, request);
  go(`jobs/${job.id}`);
  return job;
}

/** Starts a job as the last step of a form, which then has nothing to show. */
export async function submitJob(path, request) {
  await startJob(path, request);
}

/** A button that deletes a job which has ended, if the key may. */
export function deleteJobButton(id) {
  if (!session.can("write")) return null;
  const output = h("div");
  async function deleteJob() {
    if (!confirm("Delete this job and its result? A version or a dataset made from it stays.")) return;
    await send("DELETE", `jobs/${id}`);
    go("datasets");
  }
  const control = button("Delete this job", () => attempt(output, deleteJob), { class: "quiet" });
  return h("div", control, output);
}

/** A page that shows `buildPage(result, request)` for a job of this kind, or its progress until it has a result. */
export function resultPage(kind, buildPage) {
  return async (id) => {
    const job = await get(`jobs/${id}`);
    if (job.kind === kind && job.result) return [await buildPage(job.result, job.request), deleteJobButton(id)];
    location.replace(`#/jobs/${id}`);
    return [];
  };
}

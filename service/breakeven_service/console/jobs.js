// Starting a job, and showing its result.

import { call, get } from "./api.js";
import { go } from "./navigation.js";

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

/** A page that shows `buildPage(result, request)` for a job of this kind, or its progress until it has a result. */
export function resultPage(kind, buildPage) {
  return async (id) => {
    const job = await get(`jobs/${id}`);
    if (job.kind === kind && job.result) return buildPage(job.result, job.request);
    location.replace(`#/jobs/${id}`);
    return [];
  };
}

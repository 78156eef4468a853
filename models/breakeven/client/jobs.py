"""Starts a job on the server and waits for it. Every kind of job goes through here.

A job is always started under an Idempotency-Key, so a request whose answer was lost is sent again without starting a
second job.
"""

import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, cast

from breakeven._base.progress import Progress, silent
from breakeven.client.transport import Transport, api_path, error_from_problem
from breakeven.shapes import Job, Json

_POLL_SECONDS = 0.2
_UNFINISHED_STATES = ("queued", "running")


def start_job(transport: Transport, path: str, body: object) -> Job:
    """POST to a route that queues a job, and return the job without waiting for it."""
    return cast(Job, transport.request_json("POST", path, body, with_idempotency_key=True))


def run_job(
    transport: Transport,
    path: str,
    body: object,
    *,
    query: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> Json:
    """POST to a route that queues a job, wait for the job, and return its result.

    The server answers with the result at once when the work needs no job.
    """
    response = transport.send("POST", path, body, query=query, with_idempotency_key=True)
    answer: Json = transport.read_json(response)
    if response.status_code == HTTPStatus.ACCEPTED:
        return wait_for_job(transport, answer["id"], progress=progress)
    return answer


def get_job(transport: Transport, job_id: str) -> Job:
    return cast(Job, transport.get(api_path("jobs", job_id)))


def wait_for_job(transport: Transport, job_id: str, *, progress: Progress = silent) -> Json:
    """Poll a job until it ends. Return its result, or raise its error."""
    job = get_job(transport, job_id)
    while job["state"] in _UNFINISHED_STATES:
        progress(job["progress"], job["stage"])
        time.sleep(_POLL_SECONDS)
        job = get_job(transport, job_id)
    if job["error"] is not None:
        raise error_from_problem(job["error"])
    progress(1.0, job["stage"])
    return job["result"] or {}

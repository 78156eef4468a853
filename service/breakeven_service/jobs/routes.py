"""The routes that list, show, cancel and delete jobs, and the answer to a request that has queued one."""

import asyncio

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from breakeven.errors import Unavailable
from breakeven_service.core.shutdown import is_stopping_within
from breakeven_service.db.database import Database
from breakeven_service.db.pages import Page
from breakeven_service.http.admission import release_permit
from breakeven_service.http.control import recheck_access
from breakeven_service.http.routing import Db, Paged, PathName, needs, router_for
from breakeven_service.jobs import operations
from breakeven_service.jobs.schemas import UNFINISHED_STATES, Job

router = router_for("jobs", "/v1/jobs")

_POLL_SECONDS = 0.1
_SECONDS_TO_ANSWER = 5  # before a server that is stopping would cancel the request


async def answer_job(request: Request, database: Database, job: Job, *, wait: bool, status: int) -> Response:
    """Answers 202 with the job; or, with `wait`, its result under `status` or its problem, once it has ended.

    A caller who hangs up meanwhile, or whose key is revoked, leaves the job running.
    """
    release_permit(request.scope)  # waiting takes no processor, so the next upload may be worked on

    while wait and job.state in UNFINISHED_STATES and not await request.is_disconnected():
        if is_stopping_within(_SECONDS_TO_ANSWER):
            raise Unavailable(
                "server_stopping",
                "The server is stopping, and the job has not ended. It stays in the queue.",
                remedy=f"Follow it at GET /v1/jobs/{job.id}.",
                parts={"job": job.id},
            )
        await asyncio.sleep(_POLL_SECONDS)
        job = await run_in_threadpool(operations.get_job, database, job.id)
        await recheck_access(request)

    if not wait or job.state in UNFINISHED_STATES:
        location = f"{request.scope['root_path']}/v1/jobs/{job.id}"
        return JSONResponse(job.model_dump(mode="json"), status_code=202, headers={"Location": location})
    if job.error is not None:
        return job.error.response()
    return JSONResponse(job.result, status_code=status)


@router.get("", dependencies=needs("read"))
def list_jobs(database: Db, query: Paged) -> Page[Job]:
    """Newest first."""
    return operations.list_jobs(database, query)


@router.get("/{id}", dependencies=needs("read"))
def get_job(database: Db, id: PathName) -> Job:
    return operations.get_job(database, id)


@router.post("/{id}/cancel", dependencies=needs("write"))
def cancel_job(database: Db, id: PathName) -> Job:
    """Stops the job's process. It leaves nothing behind."""
    return operations.cancel_job(database, id)


@router.delete("/{id}", status_code=204, dependencies=needs("write"))
def delete_job(database: Db, id: PathName) -> None:
    """Deletes a job that has ended, with its result. A version that it made stays."""
    operations.delete_job(database, id)

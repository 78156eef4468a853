import asyncio
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from breakeven_service.db.database import Database
from breakeven_service.db.pages import Page
from breakeven_service.http.routing import Db, Paged, PathName, needs, router_for
from breakeven_service.jobs import operations
from breakeven_service.jobs.schemas import UNFINISHED, Job

router = router_for("jobs", "/v1/jobs")

Wait = Annotated[bool, Query(description="Answer with the job's result or problem, in place of the job.")]
ACCEPTED: dict[int | str, dict[str, Any]] = {202: {"model": Job, "description": "The job, without `wait`."}}

_WAIT_SECONDS = 0.1


async def answer_job(request: Request, database: Database, job: Job, *, wait: bool, status: int) -> Response:
    """202 with the job; or with `wait`, its result under `status`. A caller who hangs up leaves it running."""
    if "place" in request.scope:
        request.scope["place"].end_turn()
    while wait and job.state in UNFINISHED and not await request.is_disconnected():
        await asyncio.sleep(_WAIT_SECONDS)
        job = await run_in_threadpool(operations.get_job, database, job.id)
    if job.state in UNFINISHED:
        return JSONResponse(
            job.model_dump(mode="json"), 202, {"Location": f"{request.scope['root_path']}/v1/jobs/{job.id}"}
        )
    return job.error.response() if job.error else JSONResponse(job.result, status)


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

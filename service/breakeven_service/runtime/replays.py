"""Answers a request that is repeated under an `Idempotency-Key` as it was answered the first time.

No answer is stored. It is rebuilt from the audit entry of the first request, which says what that request made.
"""

from typing import Any

from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response

from breakeven.errors import read_warnings
from breakeven_service.db.audit import Repeated
from breakeven_service.db.database import Database
from breakeven_service.features.datasets.operations import get_same_dataset
from breakeven_service.features.policies.guards import format_etag
from breakeven_service.features.policies.operations import as_unchanged, get_policy
from breakeven_service.features.policies.schemas import Policy
from breakeven_service.features.versions.operations import get_version
from breakeven_service.jobs.operations import get_job
from breakeven_service.jobs.routes import answer_job


async def answer_repeated_request(request: Request, first: Repeated) -> Response:
    """The exception handler for `Repeated`."""
    response = await _rebuild_answer(request, first)
    response.headers["Idempotent-Replayed"] = "true"
    return response


async def _rebuild_answer(request: Request, first: Repeated) -> Response:
    database = request.app.state.database
    _, _, name = first.subject.partition("/")  # as in jobs/ID, models/NAME or policies/NAME
    details = first.details
    status = 201 if first.action.endswith(".created") else 200
    match first.action:
        case "job.queued":
            return await _replay_job(request, database, name)
        case "version.created":
            return await _replay_version(database, name, details["version"])
        case "policy.created" | "policy.changed":
            return await _replay_revision(database, name, details["revision"], status=status)
        case "policy.unchanged":
            return await _replay_unchanged_policy(database, name, details)
        case "dataset.created" | "dataset.unchanged":
            dataset = await run_in_threadpool(get_same_dataset, database, name, details["digest"])
            return JSONResponse(dataset.model_dump(mode="json"), status_code=status)
        case "outcomes.reported" | "history.added":
            return JSONResponse(details["answer"])
        case _:  # a deletion
            return Response(status_code=204)


async def _replay_job(request: Request, database: Database, job_id: str) -> Response:
    """Answers with the job as it stands, and waits for it if the repeated request asks to."""
    job = await run_in_threadpool(get_job, database, job_id)
    wait = TypeAdapter(bool).validate_python(request.query_params.get("wait", False))
    return await answer_job(request, database, job, wait=wait, status=request.scope["route"].status_code)


async def _replay_version(database: Database, model: str, number: int) -> Response:
    version = await run_in_threadpool(get_version, database, model, number)
    return JSONResponse(version.model_dump(mode="json"), status_code=201)


async def _replay_revision(database: Database, policy: str, number: int, *, status: int) -> Response:
    revision = await run_in_threadpool(get_policy, database, policy, number)
    return _answer_with_policy(revision, status=status)


async def _replay_unchanged_policy(database: Database, policy: str, details: dict[str, Any]) -> Response:
    revision = await run_in_threadpool(get_policy, database, policy, details["revision"])
    return _answer_with_policy(as_unchanged(revision, read_warnings(details)), status=200)


def _answer_with_policy(policy: Policy, *, status: int) -> Response:
    headers = {"ETag": format_etag(policy.revision)}
    return JSONResponse(policy.model_dump(mode="json"), status_code=status, headers=headers)

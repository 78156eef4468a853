"""Answers a request that is repeated under an `Idempotency-Key` as it was answered the first time."""

from typing import Any

from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response

from breakeven_service.db.audit import Repeated
from breakeven_service.features.policies.guards import etag_of
from breakeven_service.features.policies.operations import get_policy
from breakeven_service.features.versions.operations import get_version
from breakeven_service.jobs import operations, routes


async def first_answer(request: Request, first: Repeated) -> Response:
    """A job is answered as it stands now."""
    database, name = request.app.state.database, first.subject.partition("/")[2]
    if first.action == "job.queued":
        job = await run_in_threadpool(operations.get_job, database, name)
        wait = TypeAdapter(bool).validate_python(request.query_params.get("wait", False))
        response = await routes.answer_job(
            request, database, job, wait=wait, status=request.scope["route"].status_code or 200
        )
    else:
        is_version = first.action == "version.created"
        find: Any = get_version if is_version else get_policy
        number = first.details["version" if is_version else "revision"]
        made = (await run_in_threadpool(find, database, name, number)).model_dump(mode="json")
        headers = {} if is_version else {"ETag": etag_of(number)}
        response = JSONResponse(made, 201 if first.action.endswith("created") else 200, headers)
    response.headers["Idempotent-Replayed"] = "true"
    return response

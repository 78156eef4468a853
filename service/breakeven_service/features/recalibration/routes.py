"""The route that recalibrates a version."""

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.recalibration import operations
from breakeven_service.features.versions.schemas import Version
from breakeven_service.http.routing import CurrentCaller, Db, PathName, needs, router_for
from breakeven_service.jobs.routes import ACCEPTED, Wait, answer_job

router = router_for("feedback", "/v1/policies/{name}")


@router.post("/recalibrate", status_code=201, response_model=Version, responses=ACCEPTED, dependencies=needs("write"))
async def recalibrate(
    request: Request, database: Db, caller: CurrentCaller, name: PathName, span: Span | None = None, wait: Wait = False
) -> Response:
    """A new version of the policy's model, calibrated to the outcomes, with no refit. The policy does not change."""
    job = await run_in_threadpool(operations.request_recalibration, database, name, span or Span(), by=caller.name)
    return await answer_job(request, database, job, wait=wait, status=201)

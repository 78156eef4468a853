from typing import Annotated, Literal

from fastapi import Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from breakeven_service.datasets.schemas import Dataset, FileQuery
from breakeven_service.feedback import decisions, learning, monitor, outcomes
from breakeven_service.feedback.schemas import (
    DatasetRequest,
    Decision,
    DecisionPageQuery,
    Monitor,
    MonitorQuery,
    OutcomesReport,
    OutcomesRequest,
    Span,
)
from breakeven_service.jobs.routes import ACCEPTED, Wait, answer_job
from breakeven_service.settings import MEGABYTE
from breakeven_service.storage.pages import Page
from breakeven_service.versions.schemas import Version
from breakeven_service.web.routing import (
    FILE,
    WITH_OWN_COUNTS,
    Bulk,
    Config,
    Db,
    PathName,
    Who,
    json_body,
    needs,
    router_for,
)

router = router_for("feedback", "/v1/policies/{name}")

DecisionId = Annotated[str, Path(description="As in the result. Several id fields have commas between them.")]

_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


@router.get("/decisions", dependencies=needs("read"))
def list_decisions(database: Db, name: PathName, query: Annotated[DecisionPageQuery, Query()]) -> Page[Decision]:
    """In the order of their ids."""
    return decisions.list_decisions(database, name, query)


@router.get("/decisions/{id:path}", dependencies=needs("read"))
def get_decision(database: Db, name: PathName, id: DecisionId) -> Decision:
    return decisions.get_decision(database, name, id)


@router.delete("/decisions/{id:path}", status_code=204, dependencies=needs("write"))
def erase_decision(database: Db, name: PathName, id: DecisionId) -> None:
    """With its record and outcome. The id is then new again."""
    decisions.erase_decision(database, name, id)


@router.get(
    "/decisions.{format}",
    response_class=Response,
    responses={200: {"content": dict.fromkeys(_MEDIA_TYPES.values(), FILE)}},
    dependencies=needs("read"),
)
def export_decisions(
    database: Db, name: PathName, format: Literal["csv", "parquet"], span: Annotated[Span, Query()]
) -> Response:
    return StreamingResponse(decisions.export_decisions(database, name, span, format), media_type=_MEDIA_TYPES[format])


@router.post("/outcomes", dependencies=needs("write"), openapi_extra=json_body(OutcomesRequest, *_MEDIA_TYPES.values()))
def report_outcomes(
    database: Db, settings: Config, name: PathName, query: Annotated[FileQuery, Query()], body: Bulk
) -> OutcomesReport:
    """As JSON or a table. Unknown ids are reported, and the rest are kept."""
    return outcomes.report_outcomes(
        database, name, body, query.options(max_bytes=settings.max_score_table_mb * MEGABYTE)
    )


@router.get("/monitor", dependencies=[*needs("read"), WITH_OWN_COUNTS])
def monitor_policy(database: Db, name: PathName, query: Annotated[MonitorQuery, Query()]) -> Monitor:
    return monitor.monitor(database, name, query)


@router.post("/recalibrate", status_code=201, response_model=Version, responses=ACCEPTED, dependencies=needs("write"))
async def recalibrate(
    request: Request, database: Db, caller: Who, name: PathName, span: Span | None = None, wait: Wait = False
) -> Response:
    """A new version of the policy's model, calibrated to the outcomes, with no refit. The policy does not change."""
    job = await run_in_threadpool(learning.request_recalibration, database, name, span or Span(), by=caller.name)
    return await answer_job(request, database, job, wait=wait, status=201)


@router.post("/datasets", status_code=201, dependencies=needs("write"))
def make_dataset(database: Db, caller: Who, name: PathName, body: DatasetRequest, response: Response) -> Dataset:
    """From kept records and their outcomes."""
    dataset, is_new = learning.make_dataset(database, name, body, by=caller.name)
    response.status_code = 201 if is_new else 200
    return dataset

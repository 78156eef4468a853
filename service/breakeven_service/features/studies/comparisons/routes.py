from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from breakeven_service.db.pages import Page
from breakeven_service.features.studies.comparisons import operations
from breakeven_service.features.studies.comparisons.schemas import (
    Comparison,
    ComparisonRequest,
    Strategy,
    TrainingChoice,
)
from breakeven_service.features.versions.schemas import Version
from breakeven_service.http.routing import CurrentCaller, Db, Paged, PathName, needs, router_for
from breakeven_service.jobs.routes import ACCEPTED, Wait, answer_job
from breakeven_service.jobs.schemas import Job

router = router_for("strategies", "/v1")


@router.get("/strategies", dependencies=needs("read"))
def list_strategies() -> Page[Strategy]:
    """Every way to train, with its options, on one page."""
    return operations.list_strategies()


@router.get("/strategies/{name}", dependencies=needs("read"))
def get_strategy(name: PathName) -> Strategy:
    return operations.get_strategy(name)


@router.post("/comparisons", response_model=Comparison, responses=ACCEPTED, dependencies=needs("write"))
async def compare_strategies(
    request: Request, database: Db, caller: CurrentCaller, body: ComparisonRequest, wait: Wait = False
) -> Response:
    """Runs strategies on the same folds, and ranks them by savings under these costs. It stores no model."""
    job = await run_in_threadpool(operations.request_comparison, database, body, by=caller.name)
    return await answer_job(request, database, job, wait=wait, status=200)


@router.get("/comparisons", dependencies=needs("read"))
def list_comparisons(database: Db, query: Paged) -> Page[Job]:
    """Their jobs, newest first."""
    return operations.list_comparisons(database, query)


@router.get("/comparisons/{id}", dependencies=needs("read"))
def get_comparison(database: Db, id: PathName) -> Job:
    return operations.get_comparison(database, id)


@router.post(
    "/comparisons/{id}/train", status_code=201, response_model=Version, responses=ACCEPTED, dependencies=needs("write")
)
async def train_from_comparison(
    request: Request, database: Db, caller: CurrentCaller, id: PathName, choice: TrainingChoice, wait: Wait = False
) -> Response:
    """Makes a version with the settings under which a strategy was ranked. No live policy changes."""
    job = await run_in_threadpool(operations.train_from, database, id, choice, by=caller.name)
    return await answer_job(request, database, job, wait=wait, status=201)

"""The routes that read strategies and comparisons. Those that queue a job are declared in `job.py`."""

from breakeven_service.db.pages import Page
from breakeven_service.features.studies.comparisons import operations
from breakeven_service.features.studies.comparisons.schemas import Strategy
from breakeven_service.http.routing import Db, Paged, PathName, needs, router_for
from breakeven_service.jobs.schemas import Job

router = router_for("strategies", "/v1")


@router.get("/strategies", dependencies=needs("read"))
def list_strategies() -> Page[Strategy]:
    """Every way to train, with its options, on one page."""
    return operations.list_strategies()


@router.get("/strategies/{name}", dependencies=needs("read"))
def get_strategy(name: PathName) -> Strategy:
    return operations.get_strategy(name)


@router.get("/comparisons", dependencies=needs("read"))
def list_comparisons(database: Db, query: Paged) -> Page[Job]:
    """Their jobs, newest first."""
    return operations.list_comparisons(database, query)


@router.get("/comparisons/{id}", dependencies=needs("read"))
def get_comparison(database: Db, id: PathName) -> Job:
    return operations.get_comparison(database, id)

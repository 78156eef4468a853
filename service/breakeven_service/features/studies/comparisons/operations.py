"""Reading the strategies, and the comparisons of them. A comparison is a job, and its result stays in the job's row."""

from breakeven.errors import NotFound, quote, suggestion
from breakeven.training.catalog.registry import STRATEGIES
from breakeven_service.db.database import Database
from breakeven_service.db.pages import Page, PageQuery
from breakeven_service.features.studies.comparisons.job import COMPARISON, find_comparison
from breakeven_service.features.studies.comparisons.schemas import Strategy
from breakeven_service.jobs.operations import list_jobs
from breakeven_service.jobs.schemas import Job


def get_strategy(name: str) -> Strategy:
    strategy = STRATEGIES.get(name)
    if strategy is None:
        raise NotFound(
            "strategy_not_found",
            f"There is no strategy {quote(name)}.",
            remedy=suggestion(name, STRATEGIES),
            parts={"strategy": name},
        )
    return Strategy(
        name=strategy.name,
        family=strategy.family,
        summary=strategy.summary,
        options=strategy.option_schemas(),
        holds_training_rows=strategy.holds_training_rows,
        two_classes=strategy.two_classes,
        can_use=list(strategy.can_use),
    )


def list_strategies() -> Page[Strategy]:
    return Page(items=[get_strategy(name) for name in STRATEGIES], next=None)


def list_comparisons(database: Database, query: PageQuery) -> Page[Job]:
    return list_jobs(database, query, kind=COMPARISON.name)


def get_comparison(database: Database, job_id: str) -> Job:
    with database.read() as session:
        return find_comparison(session, job_id)

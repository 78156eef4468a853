"""A comparison is a job, and its result stays in the job's row."""

from collections.abc import Collection

from sqlalchemy import select

from breakeven.errors import Conflict, InvalidInput, NotFound, quote, quote_all, suggestion
from breakeven.studies.comparison.ranking import ScoredRowsValidationData, unscored
from breakeven.studies.comparison.shapes import entrants_of
from breakeven.tables.table import Table
from breakeven.training.catalog.registry import STRATEGIES
from breakeven.training.options import labels_of
from breakeven_service.db.database import Database
from breakeven_service.db.models import JobRow
from breakeven_service.db.pages import Page, PageQuery, page_of
from breakeven_service.features.datasets.operations import column_names, find_dataset, load_table
from breakeven_service.features.studies.comparisons.schemas import (
    Comparison,
    ComparisonRequest,
    Strategy,
    TrainingChoice,
)
from breakeven_service.features.versions.schemas import TrainingSettings
from breakeven_service.features.versions.training import request_training
from breakeven_service.jobs.operations import enqueue
from breakeven_service.jobs.schemas import Job

KIND = "comparison"


def get_strategy(name: str) -> Strategy:
    if (found := STRATEGIES.get(name)) is None:
        raise NotFound("strategy_not_found", f"There is no strategy {quote(name)}. {suggestion(name, STRATEGIES)}")
    return Strategy.model_validate(vars(found) | {"options": found.described_options()})


def list_strategies() -> Page[Strategy]:
    return Page(items=[get_strategy(name) for name in STRATEGIES], next=None)


def request_comparison(database: Database, request: ComparisonRequest, *, by: str) -> Job:
    """Checks all that can be checked without fitting."""
    entrants_of(request.strategies, request.strategy_options)
    with database.read() as session:
        dataset = find_dataset(session, request.dataset, at="/dataset")

        def load(names: Collection[str]) -> Table:
            return load_table(session, dataset, only=names)

        columns = column_names(dataset)
        options = request.settings().options().named_as_in(columns)
        labels = labels_of(load(options.roles().values()), options)
        ScoredRowsValidationData(unscored(labels), labels.classes, options, columns, load).checked(request.terms())
    stated = request.model_dump(exclude_none=True) | {"dataset_digest": dataset.digest}
    with database.write() as session:
        find_dataset(session, dataset.name, at="/dataset")
        return enqueue(session, KIND, stated, by=by, dataset=dataset.name)


def request_of(job: Job | JobRow) -> ComparisonRequest:
    return ComparisonRequest.model_validate({key: each for key, each in job.request.items() if key != "dataset_digest"})


def list_comparisons(database: Database, query: PageQuery) -> Page[Job]:
    with database.read() as session:
        comparisons = select(JobRow).where(JobRow.kind == KIND)
        return page_of(session, comparisons, JobRow.number, query, Job.model_validate, descending=True)


def get_comparison(database: Database, job_id: str) -> Job:
    with database.read() as session:
        if (row := session.get(JobRow, job_id)) is None or row.kind != KIND:
            raise NotFound(
                "comparison_not_found", f"There is no comparison {quote(job_id)}. GET /v1/comparisons lists them."
            )
        return Job.model_validate(row)


def train_from(database: Database, job_id: str, choice: TrainingChoice, *, by: str) -> Job:
    job = get_comparison(database, job_id)
    if job.result is None:
        remedy = "Wait for it to end." if job.error is None else "Run another."
        raise Conflict("no_ranking", f"The comparison has no ranking, because its state is {job.state}. {remedy}")
    request, result = request_of(job), Comparison.model_validate(job.result)
    options = {each.strategy: each.strategy_options for each in result.ranking}
    if (name := choice.strategy or result.winner) not in options:
        detail = f"{quote(name)} was not ranked in this comparison. Use one of {quote_all(options)}."
        raise InvalidInput("unknown_strategy", detail, at="/strategy")
    with database.read() as session:
        if find_dataset(session, request.dataset).digest != job.request["dataset_digest"]:
            detail = f"The dataset {quote(request.dataset)} is not the table that was compared. Compare again."
            raise Conflict("dataset_replaced", detail)
    # Every setting is stated, so that none is inherited.
    settings = request.settings().model_dump() | {"strategy": name, "strategy_options": options[name] or None}
    return request_training(database, choice.model, TrainingSettings.model_validate(settings), by=by)

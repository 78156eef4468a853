"""The job that compares strategies on a dataset, and the route that trains one of those that it ranked."""

from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any

from sqlalchemy.orm import Session

from breakeven.errors import Conflict, InvalidInput, NotFound, clip, quote, quote_all
from breakeven.studies.comparison.ranking import ScoredRowsValidationData, build_unscored_sample
from breakeven.studies.comparison.shapes import select_strategies
from breakeven.tables.table import Table
from breakeven.training.history.settings import check_history_columns, resolve_history
from breakeven.training.labels import read_labels
from breakeven_service.db.models import JobRow
from breakeven_service.features.datasets.job_dataset import load_job_dataset
from breakeven_service.features.datasets.operations import column_names, find_dataset, load_table
from breakeven_service.features.studies.comparisons.schemas import Comparison, ComparisonRequest, TrainingChoice
from breakeven_service.features.versions.dataset_settings import check_is_whole_stream
from breakeven_service.features.versions.errors import names_as_part
from breakeven_service.features.versions.schemas import TrainingSettings
from breakeven_service.features.versions.training import TRAINING, latest_settings, validate_training
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.kind import JobKind, JsonBody
from breakeven_service.jobs.operations import NewJob
from breakeven_service.jobs.schemas import Job

# Stored beside the request's own fields, so that a winner is trained on the very table that it won on.
_DATASET_DIGEST = "dataset_digest"


def validate_comparison(session: Session, request: ComparisonRequest) -> NewJob:
    """Checks the strategies, the settings and the costs, as far as that can be done without fitting."""
    select_strategies(request.strategies, request.strategy_options)  # raises for an unknown strategy or option
    dataset = find_dataset(session, request.dataset, at="/dataset")

    def load_columns(names: Collection[str]) -> Table:
        return load_table(session, dataset, only=names)

    columns = column_names(dataset)
    options = request.to_training_settings().to_options().resolve_columns(columns)
    history = resolve_history(options, columns)
    if history is not None:
        check_is_whole_stream(dataset)
    if history is not None and history.columns:
        check_history_columns(history, load_columns(history.columns))
    labels = read_labels(load_columns(options.roles().values()), options)
    validation_data = ScoredRowsValidationData(
        build_unscored_sample(labels), labels.classes, options, columns, load_columns
    )
    validation_data.check_policy(request.to_policy_spec())  # raises for costs or constraints that no scores could serve
    return NewJob(request.model_dump(exclude_none=True) | {_DATASET_DIGEST: dataset.digest}, dataset=dataset)


def run_comparison(context: JobContext) -> None:
    from breakeven.studies.comparison.compare import compare

    request = _parse_stored_request(context.job.request)
    dataset = load_job_dataset(context)
    with context.cores() as cores:
        outcome = compare(
            dataset.table,
            request.to_training_settings().to_options(dataset.uploaded_at),
            request.to_policy_spec(),
            select_strategies(request.strategies, request.strategy_options),
            budget_seconds=request.budget_seconds,
            cores=cores,
            progress=context.report_progress,
        )
    winner = outcome.ranking[0]["strategy"]
    comparison = Comparison(id=context.job.id, winner=winner, summary=outcome.summary(), **asdict(outcome))
    context.succeed(comparison.model_dump(mode="json"))


COMPARISON = JobKind(
    name="comparison",
    path="/v1/comparisons",
    request=JsonBody(ComparisonRequest),
    result=Comparison,
    validate=validate_comparison,
    run=run_comparison,
    tag="strategies",
    operation="compare_strategies",
    description="Runs strategies on the same folds, and ranks them by savings under these costs. It stores no model.",
)


def validate_training_choice(session: Session, choice: TrainingChoice, *, id: str) -> NewJob:
    """A training job with the settings under which the comparison `id` ranked the chosen strategy."""
    job = find_comparison(session, id)
    comparison = _read_result(job)
    request = _parse_stored_request(job.request)

    options_by_strategy = {standing.strategy: standing.strategy_options for standing in comparison.ranking}
    strategy = choice.strategy or comparison.winner
    if strategy not in options_by_strategy:
        raise InvalidInput(
            "unknown_strategy",
            f"{quote(strategy)} was not ranked in this comparison.",
            remedy=f"Use one of {quote_all(options_by_strategy)}.",
            parts={"strategy": clip(strategy), "strategies": names_as_part(options_by_strategy)},
            at="/strategy",
        )
    if find_dataset(session, request.dataset).digest != job.request[_DATASET_DIGEST]:
        raise Conflict(
            "dataset_replaced",
            f"The dataset {quote(request.dataset)} is not the table that was compared.",
            remedy="Compare again.",
            parts={"dataset": request.dataset},
        )

    _check_nothing_is_lost(choice.model, latest_settings(session, choice.model), request)

    # Every setting is stated, if only as null, so that none is inherited from the model's earlier versions.
    settings = request.to_training_settings().model_dump()
    settings["strategy"] = strategy
    settings["strategy_options"] = options_by_strategy[strategy] or None
    return validate_training(session, TrainingSettings.model_validate(settings), name=choice.model)


def _check_nothing_is_lost(model: str, earlier: TrainingSettings, request: ComparisonRequest) -> None:
    """Refuses to give a model a version without the directions or the history that it has."""
    if earlier.monotone:
        raise Conflict(
            "model_is_monotone",
            f"The model {quote(model)} is monotone in {quote_all(earlier.monotone)}, and no compared strategy was.",
            remedy="Give another model's name.",
            parts={"model": model, "columns": names_as_part(earlier.monotone)},
        )
    if earlier.history and request.history is None:
        raise Conflict(
            "model_has_history",
            f"The model {quote(model)} has history, and no compared strategy had.",
            remedy='Compare again with "history", or give another model\'s name.',
            parts={"model": model},
        )


# A second way to ask for a training job: it has that kind's name, result and work.
TRAINING_FROM_COMPARISON = replace(
    TRAINING,
    path="/v1/comparisons/{id}/train",
    request=JsonBody(TrainingChoice),
    validate=validate_training_choice,
    tag="strategies",
    operation="train_from_comparison",
    description="Makes a version with the settings under which a strategy was ranked. No live policy changes.",
)


def find_comparison(session: Session, job_id: str) -> Job:
    row = session.get(JobRow, job_id)
    if row is None or row.kind != COMPARISON.name:
        raise NotFound(
            "comparison_not_found",
            f"There is no comparison {quote(job_id)}.",
            remedy="GET /v1/comparisons lists them.",
            parts={"comparison": job_id},
        )
    return Job.model_validate(row)


def _read_result(job: Job) -> Comparison:
    if job.result is None:
        raise Conflict(
            "no_ranking",
            f"The comparison has no ranking, because its state is {job.state}.",
            remedy="Wait for it to end." if job.error is None else "Run another.",
            parts={"state": job.state},
        )
    return Comparison.model_validate(job.result)


def _parse_stored_request(stored_request: dict[str, Any]) -> ComparisonRequest:
    fields = {key: value for key, value in stored_request.items() if key != _DATASET_DIGEST}
    return ComparisonRequest.model_validate(fields)

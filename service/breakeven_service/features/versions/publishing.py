"""The last step of the jobs that make a version: describing the fitted model, and storing it."""

import math
from typing import Any

import msgspec
from sqlalchemy.orm import Session

from breakeven.errors import warnings_as_json
from breakeven.model.encode import encode_dataset
from breakeven.model.explain import typical_values
from breakeven.model.fitted import FittedModel, OutOfFoldPredictions
from breakeven.model.form import Model
from breakeven.tables.notation import notation_as_json
from breakeven.tables.table import Table, column_named
from breakeven.training.history.outcomes import with_training_history
from breakeven_service.features.versions.derived_inputs import describe_history
from breakeven_service.features.versions.operations import insert_version, staged_version
from breakeven_service.features.versions.schemas import (
    HistoryView,
    StoredDetails,
    StoredValidation,
    TrainingSettings,
    VersionFeature,
)
from breakeven_service.jobs.context import JobContext

_MAX_ROWS_FOR_TYPICAL_VALUES = 20_000


def describe_fit(
    fitted: FittedModel, table: Table, settings: TrainingSettings, *, origin: str, digest: str
) -> StoredDetails:
    """The details of a version that was fitted or calibrated on `table`, whose dataset has this `digest`."""
    return StoredDetails(
        **calibration_details(fitted),
        features=[
            VersionFeature(
                name=feature.name,
                type=feature.type,
                notation=notation_as_json(feature.notation),
                optional=feature.optional,
            )
            for feature in fitted.model.fields
        ],
        left_out=fitted.left_out,
        monotone_cost=msgspec.to_builtins(fitted.monotone_cost),
        history=_describe_history(fitted),
        strategy=str(settings.strategy),
        origin=origin,
        settings=settings,
        validation=StoredValidation(**msgspec.structs.asdict(fitted.validation)),
        typical=_typical_values_as_json(fitted, _with_history(table, fitted, settings)),
        fitted_on=digest,
    )


def calibration_details(fitted: FittedModel) -> dict[str, Any]:
    """The fields of a version's details that its calibration decides, and that a recalibration therefore replaces."""
    return {
        "classes": fitted.classes,
        "positive": fitted.classes[-1],
        "training_prior": fitted.training_priors[-1],
        "training_priors": dict(zip(fitted.classes, fitted.training_priors, strict=True)),
        "rows": fitted.rows,
        "unlabelled_rows": fitted.unlabelled_rows,
        "metrics": fitted.metrics,
        "metric_intervals": fitted.metric_intervals,
        **warnings_as_json(fitted.warnings),
    }


def publish_version(
    context: JobContext, model: Model, out_of_fold: OutOfFoldPredictions, details: StoredDetails
) -> None:
    """Stores a new version of the model that the job's request names, and ends the job with it as the result."""
    job = context.job
    with staged_version(context.database, job.request["model"], model, out_of_fold, details) as staged:

        def store(session: Session) -> dict[str, Any]:
            version = insert_version(session, staged, dataset=job.dataset, by=job.created_by)
            return version.model_dump(mode="json")

        context.store_and_succeed(store)


def _describe_history(fitted: FittedModel) -> HistoryView | None:
    if fitted.model.history is None:
        return None
    return HistoryView(**describe_history(fitted.model.history), **msgspec.to_builtins(fitted.history_gain))


def _with_history(table: Table, fitted: FittedModel, settings: TrainingSettings) -> Table:
    """The table with a column for each of the model's features."""
    if fitted.model.history is None:
        return table
    target = column_named(str(settings.target), table.columns, at="/target")
    return with_training_history(table, fitted.model.history, target, fitted.classes, fitted.validation)


def _typical_values_as_json(fitted: FittedModel, table: Table) -> list[list[float | None]]:
    """Each feature's encoded quantiles over evenly spaced held-out rows, with None for a missing value."""
    step = len(fitted.evidence.rows) // _MAX_ROWS_FOR_TYPICAL_VALUES + 1
    rows = fitted.evidence.rows[::step]
    weights = fitted.evidence.weights[::step]
    features = fitted.model.features
    sample = table.take(rows, only=[feature.name for feature in features])
    by_feature = []
    for quantiles in typical_values(encode_dataset(sample, features), weights, features).tolist():
        by_feature.append([None if math.isnan(value) else value for value in quantiles])
    return by_feature

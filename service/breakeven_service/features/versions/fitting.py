"""The work of the jobs that make versions. Only a job's own process imports this."""

import math
from typing import Any

from breakeven.model.encode import rows_of
from breakeven.model.explain import typical_values
from breakeven.model.fitted import Fitted, OutOfFoldPredictions
from breakeven.model.form import Model
from breakeven.model.importing.read import imported_model, read_foreign
from breakeven.tables.table import Table, column_named
from breakeven.training.train import calibrate, train
from breakeven_service.db import blobs
from breakeven_service.features.datasets.operations import find_dataset, load_table
from breakeven_service.features.versions.operations import staged_version
from breakeven_service.features.versions.schemas import StoredDetails, TrainingSettings, VersionFeature
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.operations import end

_TYPICAL_FROM_ROWS = 20_000


def run_training(context: JobContext) -> None:
    settings, table = _inputs(context)
    with context.cores() as cores:
        fitted = train(table, settings.options(), cores=cores, progress=context.progress)
    _publish(context, fitted, table, settings, origin="trained", warnings=[])


def run_import(context: JobContext) -> None:
    settings, table = _inputs(context)
    assert context.job.blob_id is not None
    with context.database.read() as session:
        foreign = read_foreign(blobs.read(session, context.job.blob_id))
    options = settings.options().named_as_in(table.columns)
    asked = context.job.request["predictions"]
    predictions = asked and column_named(asked, table.columns, at="/predictions")
    # A model that names its features may read the group or time column too.
    usable = options.candidates(table.columns) if foreign.names is None else table.columns.keys() - {options.target}
    candidates = options.features or [name for name in table.columns if name in usable and name != predictions]
    model, warnings = imported_model(foreign, table, candidates, predictions=predictions)
    context.progress(0.5, "calibrating")
    settings.features = [feature.name for feature in model.features]
    _publish(context, calibrate(model, table, options), table, settings, origin=foreign.trainer, warnings=warnings)


def _inputs(context: JobContext) -> tuple[TrainingSettings, Table]:
    context.progress(0.0, "reading the dataset")
    settings = TrainingSettings.model_validate(context.job.request["settings"])
    with context.database.read() as session:
        return settings, load_table(session, find_dataset(session, str(settings.dataset)))


def _publish(
    context: JobContext, fitted: Fitted, table: Table, settings: TrainingSettings, *, origin: str, warnings: list[str]
) -> None:
    every = slice(None, None, len(fitted.evidence.rows) // _TYPICAL_FROM_ROWS + 1)
    some = Table({each.name: table.columns[each.name][fitted.evidence.rows[every]] for each in fitted.model.features})
    typical = typical_values(rows_of(some, fitted.model.features), fitted.evidence.weights[every])
    with context.database.read() as session:
        digest = find_dataset(session, str(settings.dataset)).digest
    details = StoredDetails(
        **_measured(fitted) | {"warnings": [*fitted.warnings, *warnings]},
        features=[VersionFeature(name=each.name, type=each.type) for each in fitted.model.features],
        left_out=fitted.left_out,
        strategy=str(settings.strategy),
        origin=origin,
        settings=settings,
        typical=[[None if math.isnan(value) else value for value in values] for values in typical.tolist()],
        fitted_on=digest,
    )
    _store(context, fitted.model, fitted.evidence, details)


def _measured(fitted: Fitted) -> dict[str, Any]:
    return {
        "classes": fitted.classes,
        "positive": fitted.classes[-1],
        "training_prior": fitted.training_priors[-1],
        "training_priors": dict(zip(fitted.classes, fitted.training_priors, strict=True)),
        **{
            name: getattr(fitted, name)
            for name in ("rows", "unlabelled_rows", "metrics", "metric_intervals", "warnings")
        },
    }


def _store(context: JobContext, model: Model, evidence: OutOfFoldPredictions, details: StoredDetails) -> None:
    name, by = context.job.request["model"], context.job.created_by
    with (
        staged_version(context.database, name, model, evidence, details, by=by) as publish,
        context.claimed() as (session, job),
    ):
        end(session, job, "succeeded", result=publish(session, job.dataset).model_dump(mode="json"))

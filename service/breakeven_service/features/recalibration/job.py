"""The job that calibrates a policy's version to the policy's outcomes, and stores that as a new version."""

from dataclasses import replace

import numpy as np
from msgspec import structs
from sqlalchemy.orm import Session

from breakeven._base.lazy_imports import pl
from breakeven.decision_log.bookkeeping import DECIDED_AT, DECISION_WEIGHT
from breakeven.errors import Conflict, Notice
from breakeven.evaluation.copies import TrainingRows
from breakeven.evaluation.held_out import build_labelled_sample
from breakeven.model.form import Feature, Layer, Model, Network, Spline
from breakeven.model.scorer import Scorer
from breakeven.tables.dates import utc_time
from breakeven.tables.table import Table
from breakeven.training.labels import read_labels
from breakeven.training.options import MIN_ROWS_PER_CLASS, TrainingOptions
from breakeven_service.features.decisions.log import DecisionLog, wait_for_span
from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.outcomes.past_decisions import read_labelled_decisions
from breakeven_service.features.versions.operations import find_version, load_model
from breakeven_service.features.versions.publishing import calibration_details, publish_version
from breakeven_service.features.versions.schemas import RECALIBRATED, StoredDetails, Version
from breakeven_service.features.versions.training_record import TrainingRecord
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.kind import JobKind, JsonBody
from breakeven_service.jobs.operations import NewJob

# The job's file is a Parquet table of past decisions, with these columns, `DECISION_WEIGHT` and `DECIDED_AT`.
# Validation finds the last, and holds out by period if the decisions span days.
_LOGIT = "logit"
_LABEL = "label"
_OPTIONS = TrainingOptions(target=_LABEL, weight=DECISION_WEIGHT, features=(_LOGIT,))

_MAX_LOGIT = 1e3  # far beyond any that a model gives
_MIN_DISTINCT_SHARE = 0.9  # of the training rows' logits


def validate_recalibration(session: Session, span: Span, *, name: str) -> NewJob:
    """Gathers the live version's uncorrected logits in `span`, with their outcomes and weights, as the job's file."""
    log = DecisionLog(session, name)
    classes = log.live.compiled_policy.classes
    if len(classes) > 2:
        raise Conflict(
            "too_many_classes", "Only two classes can be recalibrated.", remedy="Make a dataset, and train on it."
        )
    history = read_labelled_decisions(session, log, span, with_records=False)
    table = Table(
        {
            _LOGIT: pl.Series(history.logits[:, 1]),  # of the positive class against the other
            _LABEL: pl.Series(classes)[history.labels],
            DECISION_WEIGHT: pl.Series(history.weights),
            # To the hour, since within one sitting the time is only the order of a file.
            DECIDED_AT: pl.Series(history.decided_at).cast(utc_time()).dt.truncate("1h"),
        }
    )
    read_labels(table, replace(_OPTIONS, positive=classes[-1]))  # raises if a class has too few outcomes
    settings = log.live.settings
    request = {
        "model": settings.model,
        "version": settings.version,
        "policy": name,
        "assumes_outcomes_at_once": settings.assume_outcome is not None and settings.outcome_delay_days == 0,
    }
    return NewJob(request, file=table.to_parquet())


def run_recalibration(context: JobContext) -> None:
    """Calibrates the version's logit as a model of its own, and folds the line that results into the stack."""
    from breakeven.training.train import calibrate

    table = Table.from_parquet(context.read_file())
    with context.database.read() as session:
        version = find_version(session, context.job.request["model"], context.job.request["version"])
        model = load_model(session, version)
        training_rows = TrainingRecord(session, version).load_training_rows()
    warnings: list[Notice] = []
    if training_rows is not None:
        table, warnings = _without_in_sample_logits(table, training_rows, Scorer(model), version.details["classes"])
    options = replace(_OPTIONS, positive=version.details["positive"])
    if not context.job.request.get("assumes_outcomes_at_once"):
        # Every outcome was reported or has had the policy's delay, so a rate that falls at the end really does.
        options = replace(options, outcome_delay_days=0)
    fitted = calibrate(_build_identity_model(), table, options, progress=context.report_progress)
    fitted = structs.replace(fitted, warnings=[*map(_with_remedy_for_policy, fitted.warnings), *warnings])

    slope = fitted.model.stack.weights.item()
    intercept = fitted.model.stack.bias.item()
    stack = Layer(weights=slope * model.stack.weights, bias=slope * model.stack.bias + intercept)

    details = version.details | calibration_details(fitted)
    details["first_origin"] = details.get("first_origin") or details["origin"]
    details["origin"] = RECALIBRATED
    # The new version's training prior is the live one, so a prior that was stated for the training file does not hold.
    details["settings"] = version.details["settings"] | {"prior": None}
    publish_version(
        context, structs.replace(model, stack=stack), fitted.evidence, StoredDetails.model_validate(details)
    )


RECALIBRATION = JobKind(
    name="recalibration",
    path="/v1/policies/{name}/recalibrate",
    request=JsonBody(Span, required=False, title="Span"),
    result=Version,
    status=201,
    before_validating=wait_for_span,
    validate=validate_recalibration,
    run=run_recalibration,
    tag="feedback",
    operation="recalibrate",
    description=(
        "A new version of the policy's model, calibrated to the outcomes, with no refit. The policy does not change."
    ),
)


def _with_remedy_for_policy(warning: Notice) -> Notice:
    """A recalibration takes no settings, so the remedy for late labels lies in the policy."""
    if warning.code != "young_labels":
        return warning
    return replace(warning, code="young_outcomes", remedy="Set the policy's outcome_delay_days.")


def _without_in_sample_logits(
    table: Table, training_rows: TrainingRows, scorer: Scorer, classes: list[str]
) -> tuple[Table, list[Notice]]:
    """Gives decisions on the version's own training rows their held-out logits, or leaves them out if they have none.

    Such a decision is told by its logit, since its record may not be kept. That takes logits which seldom repeat.
    """
    training_logits = scorer.logits(training_rows.encoded)[:, 1:]
    if len(np.unique(training_logits)) < _MIN_DISTINCT_SHARE * len(training_logits):
        return table, []
    logits = np.column_stack([np.zeros(table.rows), table.columns[_LOGIT].to_numpy()])
    sample = build_labelled_sample(logits, tuple(classes), table, target=_LABEL, weight=None)
    copies = replace(training_rows, encoded=training_logits).find_copies(sample, logits[:, 1:], Table({}))
    if not copies.is_fitted.any():
        return table, []
    held_out = Table(table.columns | {_LOGIT: pl.Series(np.diff(copies.sample.logits)[:, 0])})
    kept = np.flatnonzero(~copies.is_fitted | copies.is_cross_fitted)
    count = int(copies.is_fitted.sum())
    cause = f"{count:,} of the {table.rows:,} decisions are on rows that the version was fitted on."
    parts = {"rows": count, "left_out": table.rows - len(kept)}
    if np.bincount(sample.labels[kept], minlength=2).min() < MIN_ROWS_PER_CLASS:
        raise Conflict("no_decisions", cause, remedy="Recalibrate once new records have outcomes.", parts=parts)
    cause += f" They count with their held-out scores, and {parts['left_out']:,} that have none were left out."
    return held_out.take(kept), [Notice("training_rows_decided", cause, parts=parts)]


def _build_identity_model() -> Model:
    """A model whose logit is the value of its one feature, `_LOGIT`."""
    identity_spline = Spline(
        feature=0,
        breaks=np.array([-_MAX_LOGIT, _MAX_LOGIT]),
        coefficients=np.array([[-_MAX_LOGIT, 1.0, 0.0]]),  # one straight piece of slope 1
        missing=0.0,
    )
    identity_layer = Layer(weights=np.ones((1, 1)), bias=np.zeros(1))
    base_learner = Network(columns=np.zeros(1, np.int64), layers=(identity_layer,))
    return Model((Feature(_LOGIT, "number"),), (identity_spline,), (base_learner,), identity_layer)

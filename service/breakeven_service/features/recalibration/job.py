"""The job that calibrates a policy's version to the policy's outcomes, and stores that as a new version."""

from dataclasses import replace

import numpy as np
from msgspec import structs
from sqlalchemy.orm import Session

from breakeven._base.lazy_imports import pl
from breakeven.decision_log.bookkeeping import DECISION_WEIGHT
from breakeven.errors import Conflict
from breakeven.model.form import Feature, Layer, Model, Network, Spline
from breakeven.tables.table import Table
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions
from breakeven_service.features.decisions.log import DecisionLog, wait_for_span
from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.outcomes.past_decisions import read_labelled_decisions
from breakeven_service.features.versions.operations import find_version, load_model
from breakeven_service.features.versions.publishing import calibration_details, publish_version
from breakeven_service.features.versions.schemas import RECALIBRATED, StoredDetails, Version
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.kind import JobKind, JsonBody
from breakeven_service.jobs.operations import NewJob

# The job's file is a Parquet table of past decisions, with these columns and `DECISION_WEIGHT`.
_LOGIT = "logit"
_LABEL = "label"
_OPTIONS = TrainingOptions(target=_LABEL, weight=DECISION_WEIGHT, features=(_LOGIT,))

_MAX_LOGIT = 1e3  # far beyond any that a model gives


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
        }
    )
    read_labels(table, replace(_OPTIONS, positive=classes[-1]))  # raises if a class has too few outcomes
    request = {"model": log.live.settings.model, "version": log.live.settings.version, "policy": name}
    return NewJob(request, file=table.to_parquet())


def run_recalibration(context: JobContext) -> None:
    """Calibrates the version's logit as a model of its own, and folds the line that results into the stack."""
    from breakeven.training.train import calibrate

    table = Table.from_parquet(context.read_file())
    with context.database.read() as session:
        version = find_version(session, context.job.request["model"], context.job.request["version"])
        model = load_model(session, version)
    options = replace(_OPTIONS, positive=version.details["positive"])
    fitted = calibrate(_build_identity_model(), table, options, progress=context.report_progress)

    slope = fitted.model.stack.weights.item()
    intercept = fitted.model.stack.bias.item()
    stack = Layer(weights=slope * model.stack.weights, bias=slope * model.stack.bias + intercept)

    details = version.details | calibration_details(fitted)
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

"""The work of a recalibration job. Only a job's own process imports this."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from breakeven.model.form import Feature, Layer, Model, Network, Spline
from breakeven.tables.table import Table
from breakeven.training.train import calibrate
from breakeven_service.db import blobs
from breakeven_service.features.recalibration.operations import RECALIBRATION
from breakeven_service.features.versions.fitting import _measured, _store
from breakeven_service.features.versions.operations import find_version, load_model
from breakeven_service.features.versions.schemas import StoredDetails
from breakeven_service.jobs.context import JobContext

_UNCHANGED = Layer(np.ones((1, 1)), np.zeros(1))


_LOGIT_ITSELF = Model(
    (Feature("logit", "number"),),
    (Spline(0, np.array([-1e3, 1e3]), np.array([[-1e3, 1.0, 0.0]]), 0.0),),
    (Network(np.zeros(1, np.int64), (_UNCHANGED,)),),
    _UNCHANGED,
)


def run_recalibration(context: JobContext) -> None:
    """Calibrates the model's logit as a model of its own, and folds the line that results into the stack."""
    assert context.job.blob_id is not None
    with context.database.read() as session:
        table = Table.from_parquet(blobs.read(session, context.job.blob_id))
        row = find_version(session, context.job.request["model"], context.job.request["version"])
        model = load_model(session, row)
    fitted = calibrate(
        _LOGIT_ITSELF, table, replace(RECALIBRATION, positive=row.details["positive"]), progress=context.progress
    )
    slope, intercept = fitted.model.stack.weights.item(), fitted.model.stack.bias.item()
    stack = Layer(slope * model.stack.weights, slope * model.stack.bias + intercept)
    # Its training prior is the live one now, so a prior stated for the old file no longer holds.
    own = {"origin": "recalibrated", "settings": row.details["settings"] | {"prior": None}}
    details = StoredDetails.model_validate(row.details | _measured(fitted) | own)
    _store(context, structs.replace(model, stack=stack), fitted.evidence, details)

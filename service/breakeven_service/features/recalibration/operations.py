"""Queues the recalibration of a version to its policy's outcomes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from breakeven._base.lazy_imports import pl
from breakeven.errors import Conflict
from breakeven.tables.table import Table
from breakeven.training.options import TrainingOptions, labels_of
from breakeven_service.db import blobs
from breakeven_service.db.database import Database
from breakeven_service.features.decisions.log import Log
from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.outcomes.datasets import WEIGHT
from breakeven_service.features.outcomes.past_decisions import history_of
from breakeven_service.jobs.operations import enqueue
from breakeven_service.jobs.schemas import Job

RECALIBRATION = TrainingOptions(target="label", weight=WEIGHT, features=("logit",))


def request_recalibration(database: Database, name: str, span: Span, *, by: str) -> Job:
    """The job gets the uncorrected scores of the live version, with their outcomes and weights."""
    with database.read() as session:
        log = Log(session, name)
        if len(classes := log.live.rule.classes) > 2:
            raise Conflict("too_many_classes", "Only two classes can be recalibrated. Make a dataset, and train on it.")
        history = history_of(session, log, span, with_records=False)
    columns: dict[str, Any] = {
        "logit": history.logits[:, 1],
        "label": pl.Series(classes)[history.labels],
        WEIGHT: history.weights,
    }
    table = Table({title: pl.Series(values) for title, values in columns.items()})
    labels_of(table, replace(RECALIBRATION, positive=classes[-1]))
    request = {"model": log.live.settings.model, "version": log.live.settings.version, "policy": name}
    with blobs.staged(database, table.to_parquet()) as blob, database.write() as session:
        return enqueue(session, "recalibration", request, by=by, blob_id=blobs.publish(session, blob))

"""Closing the loop: outcomes become a dataset, or a version with a new calibration."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from breakeven.errors import Conflict, InvalidInput, shown
from breakeven.frames import pl
from breakeven.ledger.kept import table_of_records
from breakeven.tables.dates import utc_time
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table
from breakeven.task import TrainingOptions, labels_of
from breakeven_service.datasets.operations import store_dataset
from breakeven_service.datasets.parsing import ParsedUpload
from breakeven_service.datasets.schemas import Dataset
from breakeven_service.feedback.history import history_of
from breakeven_service.feedback.log import Log
from breakeven_service.feedback.schemas import DatasetRequest, Span
from breakeven_service.jobs.operations import enqueue
from breakeven_service.jobs.schemas import Job
from breakeven_service.storage import blobs
from breakeven_service.storage.database import Database

WEIGHT = "decision_weight"
RECALIBRATION = TrainingOptions(target="label", weight=WEIGHT, features=("logit",))


def make_dataset(database: Database, name: str, request: DatasetRequest, *, by: str) -> tuple[Dataset, bool]:
    with database.read() as session:
        log = Log(session, name)
        history = history_of(session, log, request, with_records=True)
    live, target = log.live, log.live.version.details["settings"]["target"]
    types: dict[str, Any] = dict.fromkeys(request.more_fields) | {
        each["name"]: each["type"] for each in live.version.details["features"]
    }
    types |= live.report.fields
    kept = table_of_records(history.records, types, required={name for name, (_, must) in live.needs().items() if must})
    columns = kept.columns
    own = {
        target: pl.Series(live.rule.classes)[history.labels],
        WEIGHT: pl.Series(history.weights),
        "decided_at": pl.Series(history.decided_at).cast(utc_time()),
    }
    if taken := [title for title in own if find_column(title, columns)]:
        raise InvalidInput(
            "invalid_input", f"The dataset has its own {shown(taken[0])}. Leave that field out.", at="/more_fields"
        )
    warnings = kept.warnings
    if np.ptp(history.weights):
        warnings.append(f'Some rows stand for many decisions. Train with "weight": "{WEIGHT}", or the model is biased.')
    return store_dataset(database, request.name, ParsedUpload.of(Table(columns | own, warnings)), by=by)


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

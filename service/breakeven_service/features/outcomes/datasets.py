"""Closing the loop: outcomes become a dataset, or a version with a new calibration."""

from __future__ import annotations

from typing import Any

import numpy as np

from breakeven._base.lazy_imports import pl
from breakeven.decision_log.kept_records import table_of_records
from breakeven.errors import InvalidInput, quote
from breakeven.tables.dates import utc_time
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table
from breakeven_service.db.database import Database
from breakeven_service.features.datasets.operations import store_dataset
from breakeven_service.features.datasets.parsing import ParsedUpload
from breakeven_service.features.datasets.schemas import Dataset
from breakeven_service.features.decisions.log import Log
from breakeven_service.features.outcomes.past_decisions import history_of
from breakeven_service.features.outcomes.schemas import DatasetRequest

WEIGHT = "decision_weight"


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
            "invalid_input", f"The dataset has its own {quote(taken[0])}. Leave that field out.", at="/more_fields"
        )
    warnings = kept.warnings
    if np.ptp(history.weights):
        warnings.append(f'Some rows stand for many decisions. Train with "weight": "{WEIGHT}", or the model is biased.')
    return store_dataset(database, request.name, ParsedUpload.of(Table(columns | own, warnings)), by=by)

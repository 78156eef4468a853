"""Makes a dataset to train on from a policy's kept records and their outcomes."""

from __future__ import annotations

import numpy as np

from breakeven._base.lazy_imports import pl
from breakeven.decision_log.kept_records import read_kept_records
from breakeven.errors import InvalidInput, Notice, quote
from breakeven.tables.dates import utc_time
from breakeven.tables.options import ColumnType
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table
from breakeven_service.db.database import Database
from breakeven_service.db.models import MICROSECONDS
from breakeven_service.features.datasets.operations import store_dataset
from breakeven_service.features.datasets.parsing import ParsedUpload
from breakeven_service.features.datasets.schemas import Dataset
from breakeven_service.features.decisions.log import DecisionLog, from_microseconds, wait_for_span
from breakeven_service.features.outcomes.past_decisions import (
    feature_types,
    field_notations,
    policy_field_types,
    read_labelled_decisions,
    required_fields,
)
from breakeven_service.features.outcomes.schemas import DatasetRequest

WEIGHT_COLUMN = "decision_weight"  # the column that says how many decisions a row stands for


def make_dataset(database: Database, name: str, request: DatasetRequest, *, by: str) -> tuple[Dataset, bool]:
    """Stores the dataset, and returns it with whether it is new."""
    wait_for_span(database, request)
    with database.read() as session:
        log = DecisionLog(session, name)
        decisions = read_labelled_decisions(session, log, request, with_records=True)
    live = log.live
    types: dict[str, ColumnType | None] = dict.fromkeys(request.more_fields)
    types.update(feature_types(live))
    types.update(policy_field_types(live))
    records = read_kept_records(
        decisions.records, types, required=required_fields([live]), notations=field_notations([live])
    )

    target = live.version.details["settings"]["target"]
    added_columns = {
        target: pl.Series(live.compiled_policy.classes)[decisions.labels],
        WEIGHT_COLUMN: pl.Series(decisions.weights),
        "decided_at": pl.Series(decisions.decided_at).cast(utc_time()),
    }
    for column in added_columns:
        if find_column(column, records.columns):
            raise InvalidInput(
                "invalid_input",
                f"The dataset has its own {quote(column)}.",
                remedy="Leave that field out.",
                parts={"column": column[:200]},
                at="/more_fields",
            )

    warnings = records.warnings + _warn_of_immature_end(log, request)
    if np.ptp(decisions.weights) > 0:
        warnings.append(
            Notice(
                "weighted_rows",
                "Some rows stand for many decisions.",
                remedy=f'Train with "weight": "{WEIGHT_COLUMN}", or the model is biased.',
                parts={"column": WEIGHT_COLUMN},
            )
        )
    table = Table(records.columns | added_columns, warnings, records.notations, string_types=records.string_types)
    return store_dataset(database, request.name, ParsedUpload.of(table), by=by)


def _warn_of_immature_end(log: DecisionLog, request: DatasetRequest) -> list[Notice]:
    """Warns if the dataset stops short of `until`, so that one which starts there would leave a gap."""
    if request.until is None or request.until.timestamp() <= log.mature_until:
        return []
    mature_until = from_microseconds(round(log.mature_until * MICROSECONDS)).isoformat()
    return [
        Notice(
            "span_not_mature",
            f"Decisions from {mature_until} on are not old enough to have outcomes, and were left out.",
            remedy="Start the next span there.",
            parts={"mature_until": mature_until},
        )
    ]

"""Makes a dataset to train on from a policy's kept records and their outcomes."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.lazy_imports import pl
from breakeven.decision_log.bookkeeping import DECIDED_AT, DECISION_WEIGHT
from breakeven.decision_log.kept_records import read_kept_records
from breakeven.errors import InvalidInput, Notice, quote
from breakeven.tables.dates import utc_time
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
from breakeven_service.features.outcomes.training_settings import find_role_fields, prepare_for_training


def make_dataset(database: Database, name: str, request: DatasetRequest, *, by: str) -> tuple[Dataset, bool]:
    """Stores the dataset, and returns it with whether it is new."""
    wait_for_span(database, request)
    with database.read() as session:
        log = DecisionLog(session, name)
        decisions = read_labelled_decisions(session, log, request, with_records=True, of_any_version=True)
        live = log.live
        roles = find_role_fields(session, live)
    types = dict.fromkeys(request.more_fields) | roles.types | feature_types(live) | policy_field_types(live)
    required = required_fields([live])
    optional_features = {feature["name"] for feature in live.version.details["features"] if feature.get("optional")}
    records = read_kept_records(
        decisions.records,
        types,
        required=required,
        optional=(optional_features | roles.types.keys()) - required,
        notations=roles.notations | field_notations([live]),
    )

    added_columns = {
        live.version.details["settings"]["target"]: pl.Series(live.compiled_policy.classes)[decisions.labels],
        DECISION_WEIGHT: pl.Series(decisions.weights),
        DECIDED_AT: pl.Series(decisions.decided_at).cast(utc_time()),
    }
    _check_names_are_free(added_columns, records)
    warnings = records.warnings + _warn_of_immature_end(log, request) + _warn_of_weights(decisions.weights)
    table = Table(records.columns | added_columns, warnings, records.notations, string_types=records.string_types)
    settings = prepare_for_training(table, live)
    upload = ParsedUpload.of(table)
    return store_dataset(
        database, request.name, upload._replace(details=upload.details | {"settings": settings}), by=by
    )


def _check_names_are_free(names: Iterable[str], records: Table) -> None:
    for column in names:
        if find_column(column, records.columns):
            raise InvalidInput(
                "invalid_input",
                f"The dataset has its own {quote(column)}.",
                remedy="Leave that field out.",
                parts={"column": column[:200]},
                at="/more_fields",
            )


def _warn_of_weights(weights: Floats) -> list[Notice]:
    if np.ptp(weights) == 0:
        return []
    return [
        Notice(
            "weighted_rows",
            f"Some rows stand for many decisions. Training and evaluation weight them by {quote(DECISION_WEIGHT)}.",
            remedy="Weight them too if you use them elsewhere, or the result is biased.",
            parts={"column": DECISION_WEIGHT},
        )
    ]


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

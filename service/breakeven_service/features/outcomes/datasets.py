"""Makes a dataset to train on from a policy's kept records and their outcomes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.decision_log.bookkeeping import DECIDED_AT, DECISION_WEIGHT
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
from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.outcomes.past_decisions import (
    LabelledDecisions,
    feature_types,
    field_notations,
    policy_field_types,
    read_labelled_decisions,
    read_other_decisions,
    required_fields,
)
from breakeven_service.features.outcomes.past_rows import build_past_rows, stack_tables
from breakeven_service.features.outcomes.policy_past import read_policy_past
from breakeven_service.features.outcomes.schemas import DatasetRequest
from breakeven_service.features.outcomes.training_settings import RoleFields, find_role_fields, prepare_for_training
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.versions.cached import load_present_columns
from breakeven_service.features.versions.dataset_settings import LACKS_DECISIONS, PAST_OF_HISTORY
from breakeven_service.features.versions.training_record import TrainingRecord

_ID_TYPE: ColumnType | None = "category"


def make_dataset(database: Database, name: str, request: DatasetRequest, *, by: str) -> tuple[Dataset, bool]:
    """Stores the dataset, and returns it with whether it is new."""
    wait_for_span(database, request)
    with database.read() as session:
        log = DecisionLog(session, name)
        decisions = read_labelled_decisions(session, log, request, with_records=True, of_any_version=True)
        record = TrainingRecord(session, log.live.version)
        roles = find_role_fields(session, log.live)
        is_for_history = request.for_history or record.history is not None
        id_types = dict.fromkeys(log.live.settings.id_fields() if is_for_history else (), _ID_TYPE)
        records = _read_records(decisions, log.live, roles, dict.fromkeys(request.more_fields) | id_types)
        table = _add_own_columns(records, log.live, decisions.labels, decisions.weights, decisions.decided_at)
        if is_for_history:
            table, details = _add_other_rows(session, log, request, record, decisions, table)
        else:
            details = {LACKS_DECISIONS: True} if decisions.is_part_of_traffic else {}
    table.warnings.extend(_warn_of_immature_end(log, request) + _warn_of_weights(decisions.weights))
    details["settings"] = prepare_for_training(table, log.live, roles)
    upload = ParsedUpload.of(table)
    return store_dataset(database, request.name, upload._replace(details=upload.details | details), by=by)


def _read_records(
    decisions: LabelledDecisions, live: RevisionContent, roles: RoleFields, more_types: dict[str, ColumnType | None]
) -> Table:
    """The fields that the policy reads, its version's time and group, and some more."""
    types = more_types | roles.types | feature_types(live) | policy_field_types(live)
    required = required_fields([live])
    optional_features = {feature["name"] for feature in live.version.details["features"] if feature.get("optional")}
    return read_kept_records(
        decisions.records,
        types,
        required=required,
        optional=(optional_features | roles.types.keys()) - required,
        notations=roles.notations | field_notations([live]),
    )


def _add_own_columns(records: Table, live: RevisionContent, labels: Ints, weights: Floats, decided_at: Ints) -> Table:
    classes_or_none = pl.Series([*live.compiled_policy.classes, None])  # `NO_OUTCOME` is the last index
    added_columns = {
        live.version.details["settings"]["target"]: classes_or_none[labels],
        DECISION_WEIGHT: pl.Series(weights),
        DECIDED_AT: pl.Series(decided_at).cast(utc_time()),
    }
    _check_names_are_free(added_columns, records)
    return replace(records, columns=records.columns | added_columns)


def _add_other_rows(
    session: Session, log: DecisionLog, span: Span, record: TrainingRecord, decisions: LabelledDecisions, table: Table
) -> tuple[Table, dict[str, Any]]:
    """The table with the span's other decisions and the records before them, at no weight, and its details."""
    live = log.live
    target = live.version.details["settings"]["target"]
    others = read_other_decisions(log, span, besides=set(decisions.ids))
    types = {name: table.type_of(name) for name in table.columns if name not in (target, DECISION_WEIGHT, DECIDED_AT)}
    records = read_kept_records(others.records, types, required=(), notations=table.notations, optional=types)
    other_rows = _add_own_columns(records, live, others.labels, np.zeros(len(others.ids)), others.decided_at)
    decided = stack_tables(table, [table, other_rows])
    order = np.argsort(np.concatenate([decisions.decided_at, others.decided_at]), kind="stable")
    if record.history is None:
        return stack_tables(table, [decided.take(order)]), {}

    # A record with no time, from before the policy had history, is in no entity's past.
    has_time = decided.columns[record.history.form.time.feature.name].is_not_null().to_numpy()
    decided = decided.take(order[has_time[order]])
    past = read_policy_past(session, log, record.history, decisions, table, span)
    past_rows = build_past_rows(
        past,
        decided,
        {*decisions.ids, *others.ids},
        load_present_columns(session, record.dataset, record.history.input_names),
        target=target,
        classes=live.compiled_policy.classes,
        id_fields=live.settings.id_fields(),
    )
    past_rows.columns[DECISION_WEIGHT] = pl.Series(np.zeros(past_rows.rows))
    table.warnings.extend(past.warnings)
    return stack_tables(table, [past_rows, decided]), {PAST_OF_HISTORY: past.history_id}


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

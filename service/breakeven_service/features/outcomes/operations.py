"""Stores outcomes, which arrive late, by id. Sending one twice changes nothing, and another label corrects it."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from breakeven.history.aggregator import NEGATIVE, POSITIVE, UNKNOWN
from breakeven.tables.options import ReadOptions
from breakeven_service.db.audit import (
    Repeated,
    add_audit_entry,
    check_not_repeated,
    has_idempotency_key,
    keep_idempotency_key,
)
from breakeven_service.db.database import Database
from breakeven_service.db.decision_ids import has_id_in
from breakeven_service.db.models import DecisionRow
from breakeven_service.features.decisions.log import DecisionLog
from breakeven_service.features.history_state.catalog import lock_catalog
from breakeven_service.features.history_state.ledger import Ledger
from breakeven_service.features.history_state.reading import outcome_of
from breakeven_service.features.history_state.records import WITHDRAWN, read_records
from breakeven_service.features.outcomes.parsing import LabelsById, ParsedOutcomes, parse_outcomes
from breakeven_service.features.outcomes.schemas import OutcomesReport
from breakeven_service.features.policies.operations import check_revision_exists

_OUTCOMES_PER_TRANSACTION = 2000
_MAX_LISTED_IDS = 1000


def report_outcomes(database: Database, name: str, body: bytes, options: ReadOptions) -> OutcomesReport:
    """Stores the outcomes in `body`, and counts what became of them. Nothing is stored unless all can be read."""
    with database.read() as session:
        log = DecisionLog(session, name)
    parsed = parse_outcomes(body, log.live, options)
    with database.read() as session:
        outcomes = list(_resolve_ids(session, log, parsed).items())
    report = OutcomesReport()
    try:
        for start in range(0, len(outcomes), _OUTCOMES_PER_TRANSACTION):
            end = start + _OUTCOMES_PER_TRANSACTION
            with database.write() as session:
                check_not_repeated(session)
                details = {"changed": _store_outcomes(session, log, dict(outcomes[start:end]), report)}
                if end >= len(outcomes) and has_idempotency_key():
                    details_with_answer = details | _describe_answer(report, parsed.labels)
                    keep_idempotency_key(session, "outcomes.reported", f"policies/{name}", details_with_answer)
                elif details["changed"] > 0:
                    add_audit_entry(session, "outcomes.reported", f"policies/{name}", details)
    except Repeated as first:
        unknown_indices = set(first.details["unknown_indices"])
        unknown_ids = [decision_id for index, decision_id in enumerate(parsed.labels) if index in unknown_indices]
        first.details["answer"]["unknown_ids"] = unknown_ids
        raise
    return report


def _resolve_ids(session: Session, log: DecisionLog, parsed: ParsedOutcomes) -> LabelsById:
    """The labels, with each id that can be read in several ways as the first of those that has a decision."""
    candidates = []
    for decision_id, readings in parsed.other_readings.items():
        candidates += [decision_id, *readings]
    if not candidates:
        return parsed.labels

    stored_ids: set[str] = set()
    dialect = session.connection().dialect
    for start in range(0, len(candidates), _OUTCOMES_PER_TRANSACTION):
        some_ids = candidates[start : start + _OUTCOMES_PER_TRANSACTION]
        stored_ids.update(session.scalars(select(DecisionRow.id).where(has_id_in(dialect, log.log_id, some_ids))))
    labels = {}
    for decision_id, label in parsed.labels.items():
        readings = [decision_id, *parsed.other_readings.get(decision_id, ())]
        labels[next((reading for reading in readings if reading in stored_ids), decision_id)] = label
    return labels


def _describe_answer(report: OutcomesReport, ids: Iterable[str]) -> dict[str, Any]:
    """What the audit trail keeps to answer a repeat. An id may name a person, so only its index in the body is kept."""
    unknown_ids = set(report.unknown_ids)
    return {
        "answer": report.model_dump(exclude={"unknown_ids"}),
        "unknown_indices": [index for index, decision_id in enumerate(ids) if decision_id in unknown_ids],
    }


def _store_outcomes(session: Session, log: DecisionLog, labels: LabelsById, report: OutcomesReport) -> int:
    """Stores some outcomes, and adds them to the counts in `report`. Returns how many decisions changed."""
    connection = session.connection()
    catalog = lock_catalog(connection, log.log_id)
    check_revision_exists(connection, log.live_id)
    query = select(DecisionRow.id, DecisionRow.outcome).where(has_id_in(connection.dialect, log.log_id, labels))
    stored_labels = {row.id: row.outcome for row in session.execute(query)}
    if catalog is not None:
        classes = log.live.compiled_policy.classes
        stored_labels = _store_in_history(Ledger(connection, catalog), labels, classes) | stored_labels
    ids_by_new_label = _find_changes(labels, stored_labels, report)
    changed = 0
    for label, ids in ids_by_new_label.items():
        microseconds = None if label is None else time.time_ns() // 1000
        statement = update(DecisionRow).where(has_id_in(connection.dialect, log.log_id, ids))
        connection.execute(statement.values(outcome=label, outcome_at=microseconds))
        changed += len(ids)
    return changed


def _store_in_history(ledger: Ledger, labels: LabelsById, classes: tuple[str, ...]) -> LabelsById:
    """Gives the history's records their outcomes. Returns the label that each had, as far as the history tells it."""
    old = read_records(ledger.connection, ledger.catalog, list(labels))
    outcome_by_label = {label: outcome_of(label, classes) for label in set(labels.values())} | {None: WITHDRAWN}
    new = replace(old, outcomes=np.array([outcome_by_label[labels[record_id]] for record_id in old.ids], np.int64))
    is_changed = new.outcomes_under(()) != old.outcomes_under(())
    ledger.swap(old.take(is_changed), new.take(is_changed))
    label_by_outcome = {WITHDRAWN: None, UNKNOWN: None, NEGATIVE: classes[0], POSITIVE: classes[-1]}
    return {
        record_id: label_by_outcome[outcome] if has_changed else labels[record_id]
        for record_id, outcome, has_changed in zip(old.ids, old.outcomes.tolist(), is_changed.tolist(), strict=True)
    }


def _find_changes(labels: LabelsById, stored_labels: LabelsById, report: OutcomesReport) -> dict[str | None, list[str]]:
    """The ids of the decisions that must change, by their new label. It counts every outcome in `report`."""
    ids_by_new_label = defaultdict(list)
    for decision_id, label in labels.items():
        if decision_id not in stored_labels:
            report.unknown += 1
            if len(report.unknown_ids) < _MAX_LISTED_IDS:
                report.unknown_ids.append(decision_id)
        elif stored_labels[decision_id] == label:
            report.unchanged += 1
        elif stored_labels[decision_id] is None:
            report.recorded += 1
            ids_by_new_label[label].append(decision_id)
        else:
            report.corrected += 1
            ids_by_new_label[label].append(decision_id)
    return ids_by_new_label

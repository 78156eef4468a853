"""Looking up and erasing stored decisions."""

import msgspec
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from breakeven.decision_log.entries import Entries
from breakeven.decision_log.ids import read_id
from breakeven.errors import NotFound, quote
from breakeven.tables.spelling import as_text
from breakeven_service.db.audit import add_audit_entry
from breakeven_service.db.database import Database
from breakeven_service.db.decision_ids import has_id_in, is_in_log
from breakeven_service.db.models import DecisionRow
from breakeven_service.db.pages import Page, read_page
from breakeven_service.db.sqlite_file import wipe_deleted
from breakeven_service.features.decisions.log import DecisionLog, from_microseconds
from breakeven_service.features.decisions.schemas import Decision, DecisionPageQuery
from breakeven_service.features.history_state.catalog import lock_catalog
from breakeven_service.features.history_state.erasing import erase_record
from breakeven_service.features.history_state.ledger import Ledger


def get_decision(database: Database, name: str, decision_id: str) -> Decision:
    with database.read() as session:
        log = DecisionLog(session, name)
        return _describe_decision(log, _find_decision(session, log, decision_id))


def list_decisions(database: Database, name: str, query: DecisionPageQuery) -> Page[Decision]:
    with database.read() as session:
        log = DecisionLog(session, name)
        if query.cursor is not None:
            last_row = _look_up_decision(session, log, query.cursor)
            query = query.model_copy(update={"cursor": as_text(query.cursor) if last_row is None else last_row.id})
        rows = select(DecisionRow).where(is_in_log(log.log_id))
        return read_page(session, rows, DecisionRow.id, query, lambda row: _describe_decision(log, row))


def erase_decision(database: Database, name: str, decision_id: str) -> None:
    """Erases a decision, and takes its record out of the history. That may have a past record with no decision."""
    with database.write() as session:
        log = DecisionLog(session, name)
        connection = session.connection()
        catalog = lock_catalog(connection, log.log_id)
        row = _look_up_decision(session, log, decision_id)
        ids = read_id(decision_id, len(log.live.settings.id_fields())) if row is None else [row.id]
        was_in_history = catalog is not None and any(erase_record(Ledger(connection, catalog), each) for each in ids)
        if row is not None:
            connection.execute(delete(DecisionRow).where(has_id_in(connection.dialect, row.log_id, [row.id])))
        elif not was_in_history:
            raise _decision_not_found(log, decision_id)
        add_audit_entry(session, "decision.erased", f"policies/{name}", {})  # without the id, which may name a person
    wipe_deleted(database.file)


def _find_decision(session: Session, log: DecisionLog, text: str) -> DecisionRow:
    row = _look_up_decision(session, log, text)
    if row is None:
        raise _decision_not_found(log, text)
    return row


def _decision_not_found(log: DecisionLog, text: str) -> NotFound:
    return NotFound(
        "decision_not_found",
        f"{quote(log.name)} has no stored decision with the id {quote(text)}.",
        parts={"policy": log.name, "id": text[:200]},
    )


def _look_up_decision(session: Session, log: DecisionLog, text: str) -> DecisionRow | None:
    """The decision whose id `text` spells, if there is one."""
    for decision_id in read_id(text, len(log.live.settings.id_fields())):
        has_the_id = has_id_in(session.connection().dialect, log.log_id, [decision_id])
        row = session.scalar(select(DecisionRow).where(has_the_id))
        if row is not None:
            return row
    return None


def _describe_decision(log: DecisionLog, row: DecisionRow) -> Decision:
    compiled_policy = log.load_revision(row.revision).compiled_policy
    actions = compiled_policy.costs.actions
    classes = compiled_policy.classes
    entries = Entries.unpack(compiled_policy, [row.entry])
    [result] = entries.results()
    costs = {}
    for action, costs_by_class in zip(actions, entries.costs[0].tolist(), strict=True):
        costs[action] = dict(zip(classes, costs_by_class, strict=True))
    return Decision(
        id=row.id,
        revision=row.revision,
        decided_at=from_microseconds(row.decided_at),
        action=result["action"],
        planned_action=actions[entries.planned_actions[0]],
        explored=result["explored"],
        action_probability=float(entries.action_probability[0]),
        probability=result["probability"],
        model_probability=result["model_probability"],
        probabilities=dict(zip(classes, entries.class_probabilities[0].tolist(), strict=True)),
        threshold=result["threshold"],
        expected_cost=result["expected_cost"],
        costs=costs,
        record=None if row.record is None else msgspec.json.decode(row.record),
        outcome=row.outcome,
        outcome_at=None if row.outcome_at is None else from_microseconds(row.outcome_at),
    )

"""Deletes a policy's decisions and tallies, a few at a time so that no transaction is long."""

import threading
import time

from sqlalchemy import ColumnElement, delete, exists, func, select
from sqlalchemy.orm import Session

from breakeven_service.db.database import Database
from breakeven_service.db.decision_ids import has_id_in
from breakeven_service.db.models import MICROSECONDS, DecisionRow, PolicyRow, TallyRow

_LogTable = type[DecisionRow] | type[TallyRow]
_LOG_TABLES: tuple[_LogTable, ...] = (DecisionRow, TallyRow)

_ROWS_PER_TRANSACTION = 2000
_PAUSE_SECONDS = 0.005  # SQLite keeps no queue for its lock, so without a pause other writers would starve
_SECONDS_PER_DAY = 86400


def purge_log(database: Database, log_id: int, stopping: threading.Event | None = None) -> None:
    """Deletes all that a deleted policy has logged, unless `stopping` is set first."""
    is_unused = ~exists().where(PolicyRow.log_id == log_id)  # a restore may bring the policy back meanwhile
    for table in _LOG_TABLES:
        _delete_in_batches(database, table, log_id, is_unused, stopping)


def clean_logs(database: Database, retention_days: float | None, stopping: threading.Event) -> None:
    """Finishes purges that were cut short, and deletes the decisions that are older than `retention_days`."""
    with database.read() as session:
        log_ids = {log_id for table in _LOG_TABLES for log_id in _distinct_log_ids(session, table)}
        in_use = set(session.scalars(select(PolicyRow.log_id)))
    for log_id in log_ids:
        if log_id not in in_use:
            purge_log(database, log_id, stopping)
        elif retention_days is not None:
            cutoff = int((time.time() - _SECONDS_PER_DAY * retention_days) * MICROSECONDS)
            _delete_in_batches(database, DecisionRow, log_id, DecisionRow.decided_at < cutoff, stopping)


def _distinct_log_ids(session: Session, table: _LogTable) -> list[int]:
    """Hops through the index from one id to the next, where SELECT DISTINCT would read every row."""
    log_ids = []
    log_id = session.scalar(select(func.min(table.log_id)))
    while log_id is not None:
        log_ids.append(log_id)
        log_id = session.scalar(select(func.min(table.log_id)).where(table.log_id > log_id))
    return log_ids


def _delete_in_batches(
    database: Database, table: _LogTable, log_id: int, condition: ColumnElement[bool], stopping: threading.Event | None
) -> None:
    next_batch = select(table.id).where(table.log_id == log_id, condition).limit(_ROWS_PER_TRANSACTION)
    while stopping is None or not stopping.is_set():
        with database.write() as session:
            ids = session.scalars(next_batch).all()
            if not ids:
                return
            connection = session.connection()
            is_in_batch = has_id_in(connection.dialect, log_id, ids) if table is DecisionRow else table.id.in_(ids)
            connection.execute(delete(table).where(is_in_batch))
        time.sleep(_PAUSE_SECONDS)

"""Deletes decisions and counts, a few at a time so that no transaction is long."""

import threading
import time
from typing import Any

from sqlalchemy import ColumnElement, delete, func, select

from breakeven_service.db.database import Database
from breakeven_service.db.models import MICROSECONDS, DecisionRow, PolicyRow, TallyRow

_AT_ONCE = 2000
_PAUSE_SECONDS = 0.005  # SQLite gives its lock to nobody who is not asking at that moment


def purge_log(database: Database, log_id: int, stopping: threading.Event | None = None) -> None:
    for table in (DecisionRow, TallyRow):
        _delete(database, table, table.log_id == log_id, stopping)


def clean_logs(database: Database, retention_days: float | None, stopping: threading.Event) -> None:
    """Finishes purges that were cut short, and applies the retention."""
    with database.read() as session:
        found = set()
        for table in (DecisionRow, TallyRow):
            last: int | None = 0
            while last := session.scalar(select(func.min(table.log_id)).where(table.log_id > last)):
                found.add(last)
        live = set(session.scalars(select(PolicyRow.log_id)))
    for log_id in found:
        if log_id not in live:
            purge_log(database, log_id, stopping)
        elif retention_days is not None:
            before = int((time.time() - 86400 * retention_days) * MICROSECONDS)
            _delete(database, DecisionRow, DecisionRow.log_id == log_id, stopping, DecisionRow.decided_at < before)


def _delete(
    database: Database,
    table: Any,
    in_log: ColumnElement[bool],
    stopping: threading.Event | None,
    *more: ColumnElement[bool],
) -> None:
    while stopping is None or not stopping.is_set():
        with database.write() as session:
            if not (ids := session.scalars(select(table.id).where(in_log, *more).limit(_AT_ONCE)).all()):
                return
            session.connection().execute(delete(table).where(in_log, table.id.in_(ids)))
        time.sleep(_PAUSE_SECONDS)

"""Deletes what has outlived its owner or its time: a policy's decisions and tallies, and a dataset's jobs.

A log is deleted a few rows at a time, so that no transaction is long.
"""

import threading
import time

from sqlalchemy import ColumnElement, delete, exists, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session, aliased

from breakeven._base.durations import SECONDS_PER_DAY
from breakeven_service.db.database import Database
from breakeven_service.db.decision_ids import has_id_in
from breakeven_service.db.models import MICROSECONDS, AuditRow, DecisionRow, JobRow, PolicyRow, TallyRow
from breakeven_service.db.sqlite_file import empty_wal, wipe_deleted

_LogTable = type[DecisionRow] | type[TallyRow]
_LOG_TABLES: tuple[_LogTable, ...] = (DecisionRow, TallyRow)

_ROWS_PER_TRANSACTION = 2000
# The results of these jobs quote no row, and stay when their dataset goes.
_KINDS_WITH_ONLY_FIGURES = ("comparison", "learning-curves")


def purge_log(database: Database, log_id: int, stopping: threading.Event | None = None) -> None:
    """Deletes all that a deleted policy has logged, unless `stopping` is set first."""
    is_unused = ~exists().where(PolicyRow.log_id == log_id)  # a restore may bring the policy back meanwhile
    for table in _LOG_TABLES:
        _delete_in_batches(database, table, log_id, is_unused, stopping)
    wipe_deleted(database.file)


def clean_logs(database: Database, retention_days: float | None, stopping: threading.Event) -> None:
    """Finishes purges that were cut short, and deletes the decisions that are older than `retention_days`."""
    with database.read() as session:
        log_ids = {log_id for table in _LOG_TABLES for log_id in list_distinct(session, table.log_id)}
        in_use = set(session.scalars(select(PolicyRow.log_id)))
    expired = 0
    for log_id in log_ids:
        if log_id not in in_use:
            purge_log(database, log_id, stopping)
        elif retention_days is not None:
            cutoff = int((time.time() - SECONDS_PER_DAY * retention_days) * MICROSECONDS)
            expired += _delete_in_batches(database, DecisionRow, log_id, DecisionRow.decided_at < cutoff, stopping)
    if expired > 0:
        wipe_deleted(database.file)


def finish_deletions(database: Database) -> None:
    """Deletes any jobs that have outlived their dataset, and empties a WAL that a reader kept from being emptied."""
    with database.read() as session:
        has_orphans = session.scalar(select(JobRow.id).where(_is_orphaned_job()).limit(1)) is not None
    if has_orphans:
        with database.write() as session:
            delete_orphaned_jobs(session)
        wipe_deleted(database.file)
    else:
        empty_wal(database.file)


def delete_orphaned_jobs(session: Session) -> None:
    """Deletes the jobs that read a dataset which has been deleted. Their requests, results and errors may quote it."""
    session.flush()  # which adds this transaction's deletions to the audit trail
    session.connection().execute(delete(JobRow).where(_is_orphaned_job()))


def _is_orphaned_job() -> ColumnElement[bool]:
    """A job that has ended no longer names its dataset, but its entry in the audit trail does.

    One that is older than the trail has no entry. It is of a kind that has the name among its request's settings.
    """
    queued = aliased(AuditRow)
    deleted = aliased(AuditRow)
    is_own_entry = (queued.subject == "jobs/" + JobRow.id) & (queued.action == "job.queued")
    own_entry = select(queued).where(is_own_entry).correlate(JobRow)
    queued_number = own_entry.with_only_columns(queued.number).scalar_subquery()
    queued_dataset = own_entry.with_only_columns(queued.details["dataset"].as_string()).scalar_subquery()
    dataset = func.coalesce(queued_dataset, JobRow.request["settings"]["dataset"].as_string())
    deletions = select(deleted.number).where(
        deleted.subject == "datasets/" + dataset,
        deleted.action == "dataset.deleted",
        deleted.number > func.coalesce(queued_number, 0),
    )
    has_only_figures = (JobRow.state == "succeeded") & JobRow.kind.in_(_KINDS_WITH_ONLY_FIGURES)
    return deletions.correlate(JobRow).exists() & ~has_only_figures


def list_distinct(session: Session, column: InstrumentedAttribute[int]) -> list[int]:
    """Hops through the column's index from one number to the next, where SELECT DISTINCT would read every row."""
    numbers = []
    number = session.scalar(select(func.min(column)))
    while number is not None:
        numbers.append(number)
        number = session.scalar(select(func.min(column)).where(column > number))
    return numbers


def _delete_in_batches(
    database: Database, table: _LogTable, log_id: int, condition: ColumnElement[bool], stopping: threading.Event | None
) -> int:
    """Returns how many rows it deleted."""
    deleted = 0
    next_batch = select(table.id).where(table.log_id == log_id, condition).limit(_ROWS_PER_TRANSACTION)
    while stopping is None or not stopping.is_set():
        with database.write() as session:
            ids = session.scalars(next_batch).all()
            if not ids:
                break
            connection = session.connection()
            is_in_batch = has_id_in(connection.dialect, log_id, ids) if table is DecisionRow else table.id.in_(ids)
            connection.execute(delete(table).where(is_in_batch))
        deleted += len(ids)
        database.let_others_write()
    return deleted

"""Drops what histories no longer need: views, all of a deleted policy, and records and states that have decayed."""

import threading
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace
from sqlalchemy import delete, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from breakeven.history.aggregator import Aggregator
from breakeven_service.db.bulk_rows import ROWS_PER_STATEMENT
from breakeven_service.db.database import Database
from breakeven_service.db.log_time import read_clock
from breakeven_service.db.models import DecisionRow, EntityRow, ErasureRow, HistoryRecordRow, HistoryRow, PolicyRow
from breakeven_service.db.retention import list_distinct
from breakeven_service.db.sqlite_file import wipe_deleted
from breakeven_service.features.history_state.catalog import Catalog, View, decode_catalog, lock_catalog, save_catalog
from breakeven_service.features.history_state.ledger import Ledger, open_ledger
from breakeven_service.features.history_state.records import read_next_records, read_records

_Table = type[HistoryRecordRow] | type[ErasureRow] | type[EntityRow]

# The present is taken from so many of the last decisions, of which most may be dated wrongly.
_DECISIONS_FOR_THE_PRESENT = 1000
_MIN_DECISIONS_FOR_THE_PRESENT = 100
_QUANTILE_OF_THE_PRESENT = 0.05


def clean_histories(database: Database, stopping: threading.Event) -> None:
    """One round of housekeeping."""
    with database.read() as session:
        catalogs = _read_catalogs(session)
        now = read_clock(session)
        log_ids = set(session.scalars(select(PolicyRow.log_id))) if catalogs else set()
    for log_id, catalog in catalogs.items():
        if log_id not in log_ids or any(_has_expired(view, now) for view in catalog.views):
            _drop_expired_views(database, log_id)
        if catalog.live_view is not None and not stopping.is_set():
            drop_decayed(database, log_id, catalog, catalog.live_view, stopping)
    purge_orphans(database, stopping)


def delete_history(session: Session, log_id: int) -> None:
    """Ends a history. Call `purge_orphans` once the transaction has committed."""
    session.connection().execute(delete(HistoryRow).where(HistoryRow.log_id == log_id))


def purge_orphans(database: Database, stopping: threading.Event | None = None) -> None:
    """Deletes the rows of histories and views that no catalog lists."""
    with database.read() as session:
        catalogs = _read_catalogs(session).values()
        history_ids = {catalog.id for catalog in catalogs}
        view_ids = {view.id for catalog in catalogs for view in catalog.views}
        owners: list[tuple[_Table, InstrumentedAttribute[int], set[int]]] = [
            (EntityRow, EntityRow.view_id, view_ids),
            (HistoryRecordRow, HistoryRecordRow.history_id, history_ids),
            (ErasureRow, ErasureRow.history_id, history_ids),
        ]
        orphans = [
            (table, column == number)
            for table, column, in_use in owners
            for number in list_distinct(session, column)
            if number not in in_use
        ]
    for table, is_orphan in orphans:
        next_ids = select(table.id).where(is_orphan).order_by(table.id).limit(ROWS_PER_STATEMENT).subquery()
        statement = delete(table).where(is_orphan, table.id <= select(func.max(next_ids.c.id)).scalar_subquery())
        deleted = 1
        while deleted and not (stopping and stopping.is_set()):
            with database.write() as session:
                deleted = session.connection().execute(statement).rowcount
            database.let_others_write()
    if orphans:
        wipe_deleted(database.file)


def drop_decayed(database: Database, log_id: int, catalog: Catalog, view: View, stopping: threading.Event) -> None:
    """Takes out the records that have decayed away for every version so far. An entity goes with its last record.

    That looks at all records, so it waits until the horizon has moved on by the longest half-life.
    """
    with database.read() as session:
        ledger = Ledger(session.connection(), catalog)
        aggregator = ledger.aggregator(view)
        present = _find_present(session, log_id, catalog, aggregator)
    if present is None:
        return
    cutoff = present - catalog.kept_seconds
    if catalog.dropped_before is not None and abs(cutoff - catalog.dropped_before) < view.layout.half_lives[-1]:
        return

    for ids in _find_decayed_records(database, catalog, aggregator, cutoff, stopping):
        with open_ledger(database, log_id, catalog) as ledger:
            if ledger.catalog.kept_seconds > catalog.kept_seconds:  # a version that needs more has just joined
                return
            records = read_records(ledger.connection, ledger.catalog, ids)
            ledger.remove(records)
    if not stopping.is_set():
        with open_ledger(database, log_id, catalog) as ledger:
            save_catalog(ledger.connection, log_id, replace(ledger.catalog, dropped_before=cutoff))


def _find_present(session: Session, log_id: int, catalog: Catalog, aggregator: Aggregator) -> float | None:
    """A time that the records have surely reached, since a policy may replay an old stream. None if it has too few."""
    latest = select(DecisionRow.id).where(DecisionRow.log_id == log_id).order_by(DecisionRow.decided_at.desc())
    ids = session.scalars(latest.limit(_DECISIONS_FOR_THE_PRESENT)).all()
    times = read_records(session.connection(), catalog, ids).values[:, aggregator.time_column]
    if np.count_nonzero(~np.isnan(times)) < _MIN_DECISIONS_FOR_THE_PRESENT:
        return None
    return min(float(np.nanquantile(times, _QUANTILE_OF_THE_PRESENT)), read_clock(session))


def _find_decayed_records(
    database: Database, catalog: Catalog, aggregator: Aggregator, cutoff: float, stopping: threading.Event
) -> Iterator[list[str]]:
    after_id = ""
    while not stopping.is_set():
        with database.read() as session:
            records = read_next_records(session.connection(), catalog, after_id, HistoryRecordRow.time < cutoff)
        if not records:
            return
        after_id = records.ids[-1]
        yield records.take(~(records.values[:, aggregator.time_column] >= cutoff)).ids  # the view's time may be another


def _drop_expired_views(database: Database, log_id: int) -> None:
    """A history with neither a view nor a policy was for one that never came to be, and goes too."""
    with database.write() as session:
        catalog = lock_catalog(session.connection(), log_id)
        if catalog is None:
            return
        now = read_clock(session)
        views = tuple(view for view in catalog.views if not _has_expired(view, now))
        if views or session.scalar(select(PolicyRow.name).where(PolicyRow.log_id == log_id)) is not None:
            save_catalog(session.connection(), log_id, replace(catalog, views=views))
        else:
            delete_history(session, log_id)


def _has_expired(view: View, now: float) -> bool:
    return view.needed_until is not None and view.needed_until < now


def _read_catalogs(session: Session) -> dict[int, Catalog]:
    rows = session.execute(select(HistoryRow.log_id, HistoryRow.catalog))
    return {log_id: decode_catalog(stored) for log_id, stored in rows}

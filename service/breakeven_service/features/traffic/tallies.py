"""Counts what each revision scores, and stores, reads and merges those counts.

Each worker counts in memory, and writes once a second. A killed worker loses its last second of counts.
`breakeven.traffic.histogram` has the layout of a tally.
"""

import asyncio
import time
import uuid
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import delete, insert, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats
from breakeven.errors import Unavailable
from breakeven.traffic.histogram import TallyLayout
from breakeven_service.db.counters import is_blank
from breakeven_service.db.database import Database
from breakeven_service.db.log_time import lock_and_read_clock
from breakeven_service.db.models import TallyRow
from breakeven_service.db.revision_ids import RevisionId, find_existing

SECONDS_PER_HOUR = 3600
MAX_TALLY_LAG_SECONDS = 2.0  # a tally is dated no further back from its writing, so that readers know how long to wait

_WRITE_SECONDS = 1
_ROWS_PER_MERGE = 2000
_STORED_FLOAT = np.dtype("<f8")


class _MergeRule(NamedTuple):
    """Tallies that are at least `age_seconds` old are merged into intervals of `interval_seconds`."""

    age_seconds: int
    interval_seconds: int


_MERGE_RULES = (
    _MergeRule(age_seconds=600, interval_seconds=60),
    _MergeRule(age_seconds=2 * SECONDS_PER_HOUR, interval_seconds=SECONDS_PER_HOUR),
)


class _Interval(NamedTuple):
    """The revision and the time that one stored tally covers."""

    log_id: int
    revision: int
    started_at: float
    seconds: int


class Tally(NamedTuple):
    """A stored tally, as it is read. `started_at` is in seconds since 1970."""

    revision: int
    started_at: float
    counts: Floats


class ActionCount(NamedTuple):
    """How many times a policy took an action."""

    policy: str
    action: str
    decisions: float


@dataclass(frozen=True, eq=False)
class TallyKey:
    """The key of a revision's tally. It is compared and hashed by identity, which is the quickest."""

    revision: RevisionId
    log_id: int
    actions: tuple[str, ...]
    features: int

    @property
    def layout(self) -> TallyLayout:
        return TallyLayout(actions=len(self.actions), features=self.features)


class _OpenTally(NamedTuple):
    """A tally that is still being added to."""

    started_at: float
    counts: Floats
    collected: Floats  # by action: how many decisions were already collected for `new_decisions`


class TallyWriter:
    """One worker's open tallies, and their writing. Not thread-safe: only the event loop may use it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._open: dict[TallyKey, _OpenTally] = {}
        self._new_decisions: list[ActionCount] = []
        self._write_lock = asyncio.Lock()

    def open_tally(self, key: TallyKey) -> Floats:
        """The revision's open tally. Add to it at once: after an await it may have been written."""
        tally = self._open.get(key)
        if tally is None:
            tally = _OpenTally(time.time(), counts=np.zeros(key.layout.size), collected=np.zeros(len(key.actions)))
            self._open[key] = tally
        return tally.counts

    def take_new_decisions(self) -> list[ActionCount]:
        """The decisions that were counted since the last call, for the metrics."""
        self._collect_new_decisions()
        new_decisions = self._new_decisions
        self._new_decisions = []
        return new_decisions

    async def keep_writing(self) -> None:
        """Writes every second, until it is cancelled. A write that has begun is finished even then."""
        while True:
            await asyncio.sleep(_WRITE_SECONDS)
            await asyncio.shield(self.write())

    async def write(self) -> None:
        """Closes the open tallies and stores them."""
        async with self._write_lock:
            self._collect_new_decisions()
            closed = self._open
            self._open = {}
            if not closed:
                return
            try:
                await asyncio.to_thread(self._insert, closed)
            except (SQLAlchemyError, Unavailable):
                self._reopen(closed)

    def _reopen(self, unwritten: dict[TallyKey, _OpenTally]) -> None:
        """Adds tallies back to the open ones, so that they wait for the database and take no more memory meanwhile."""
        for key, tally in unwritten.items():
            counts = self.open_tally(key)
            counts += tally.counts
            collected = self._open[key].collected
            collected += tally.collected

    def _collect_new_decisions(self) -> None:
        for key, tally in self._open.items():
            new_counts = tally.counts[key.layout.action_counts] - tally.collected
            if new_counts.any():
                for action, count in zip(key.actions, new_counts.tolist(), strict=True):
                    self._new_decisions.append(ActionCount(key.revision.policy, action, count))
                tally.collected[:] += new_counts

    def _insert(self, closed: dict[TallyKey, _OpenTally]) -> None:
        """Stores the tallies of the revisions that still exist. The others' numbers may now mean something else."""
        rows = {}
        for key, tally in closed.items():
            interval = _Interval(key.log_id, key.revision.number, tally.started_at, _WRITE_SECONDS)
            rows[key] = _build_row(interval, tally.counts)
        with self._database.write() as session:
            existing = find_existing(session.connection(), {key.revision for key in closed})
            if existing:
                kept_rows = [row for key, row in rows.items() if key.revision in existing]
                earliest = lock_and_read_clock(session, TallyRow.__tablename__) - MAX_TALLY_LAG_SECONDS
                for row in kept_rows:
                    row["started_at"] = max(row["started_at"], earliest)
                session.connection().execute(insert(TallyRow), kept_rows)
            elif is_blank(session):
                raise Unavailable("database_unavailable", "The database is empty, so the counts wait for its restore.")


def read_tallies(session: Session, log_id: int, since: float, until: float) -> Iterator[Tally]:
    """A policy's tallies that started from `since` and before `until`, oldest first."""
    query = (
        select(TallyRow.revision, TallyRow.started_at, TallyRow.counts)
        .where(TallyRow.log_id == log_id, TallyRow.started_at >= since, TallyRow.started_at < until)
        .order_by(TallyRow.started_at)
    )
    for revision, started_at, counts in session.execute(query):
        yield Tally(revision, started_at, _unpack_counts(counts))


def merge_old_tallies(database: Database) -> None:
    """Replaces old tallies by fewer that cover longer intervals. No count is lost."""
    for rule in _MERGE_RULES:
        seconds = rule.interval_seconds
        cutoff = (time.time() - rule.age_seconds) // seconds * seconds
        query = select(TallyRow).where(TallyRow.seconds < seconds, TallyRow.started_at < cutoff).limit(_ROWS_PER_MERGE)
        while True:
            with database.write() as session:
                rows = session.scalars(query).all()
                if not rows:
                    break
                _merge_rows(session, rows, seconds)


def _merge_rows(session: Session, rows: Sequence[TallyRow], seconds: int) -> None:
    merged: dict[_Interval, Floats] = {}
    for row in rows:
        interval = _Interval(row.log_id, row.revision, row.started_at // seconds * seconds, seconds)
        merged[interval] = merged.get(interval, 0.0) + _unpack_counts(row.counts)
    session.execute(delete(TallyRow).where(TallyRow.id.in_([row.id for row in rows])))
    session.execute(insert(TallyRow), [_build_row(interval, counts) for interval, counts in merged.items()])


def _build_row(interval: _Interval, counts: Floats) -> dict[str, Any]:
    """The values of a new `TallyRow`."""
    return {
        "id": uuid.uuid4().hex,
        "log_id": interval.log_id,
        "revision": interval.revision,
        "started_at": interval.started_at,
        "seconds": interval.seconds,
        "counts": zlib.compress(counts.astype(_STORED_FLOAT).tobytes(), level=1),
    }


def _unpack_counts(stored: bytes) -> Floats:
    return np.frombuffer(zlib.decompress(stored), _STORED_FLOAT)

"""Each worker counts in memory, and writes once a second. A killed worker loses its last second of counts."""

import asyncio
import time
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import delete, insert, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats
from breakeven.errors import Unavailable
from breakeven.traffic.histogram import BINS
from breakeven_service.db.database import Database
from breakeven_service.db.models import TallyRow

_WRITE_SECONDS = 1
_MERGES = ((600, 60), (7200, 3600))  # from this age on, in spans of this length
_MERGED_AT_ONCE = 2000


class Tally(NamedTuple):
    revision: int
    started_at: float
    counts: Floats


@dataclass(frozen=True, eq=False)
class Counted:
    """A revision, as its tallies know it. It is its own key, which is the quickest."""

    policy: str
    log_id: int
    revision: int
    actions: tuple[str, ...]
    features: int


class _Open(NamedTuple):
    started_at: float
    counts: Floats
    told: Floats  # by action: how many `new_decisions` has given


class Tallies:
    """Only the event loop touches it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._open: dict[Counted, _Open] = {}
        self._untold: list[tuple[str, str, float]] = []
        self._writing = asyncio.Lock()

    def of(self, counted: Counted) -> Floats:
        """To be added to at once: after an await it may have been written."""
        if (found := self._open.get(counted)) is None:
            actions = len(counted.actions)
            counts = np.zeros(BINS + 1 + actions + counted.features)
            found = self._open[counted] = _Open(time.time(), counts, np.zeros(actions))
        return found.counts

    def new_decisions(self) -> list[tuple[str, str, float]]:
        """By policy and action, since the last call."""
        self._gather()
        untold, self._untold = self._untold, []
        return untold

    async def keep_writing(self) -> None:
        while True:
            await asyncio.sleep(_WRITE_SECONDS)
            await asyncio.shield(self.write())

    async def write(self) -> None:
        async with self._writing:
            self._gather()
            closed, self._open = self._open, {}
            try:
                if closed:
                    await asyncio.to_thread(self._insert, closed)
            except (SQLAlchemyError, Unavailable):  # they wait for the database, and take no more room meanwhile
                for counted, (_, counts, told) in closed.items():
                    self.of(counted)[:] += counts
                    self._open[counted].told[:] += told

    def _gather(self) -> None:
        for counted, (_, counts, told) in self._open.items():
            if (new := counts[BINS + 1 : BINS + 1 + len(told)] - told).any():
                self._untold += [(counted.policy, *each) for each in zip(counted.actions, new.tolist(), strict=True)]
                told += new

    def _insert(self, closed: dict[Counted, _Open]) -> None:
        rows = [
            _row(key.log_id, key.revision, own.started_at, _WRITE_SECONDS, own.counts) for key, own in closed.items()
        ]
        with self._database.write() as session:
            session.connection().execute(insert(TallyRow), rows)


def read_tallies(session: Session, log_id: int, since: float, until: float) -> Iterator[Tally]:
    """Oldest first."""
    found = select(TallyRow.revision, TallyRow.started_at, TallyRow.counts).where(
        TallyRow.log_id == log_id, TallyRow.started_at >= since, TallyRow.started_at < until
    )
    for revision, started_at, counts in session.execute(found.order_by(TallyRow.started_at)):
        yield Tally(revision, started_at, _unpacked(counts))


def merge_old_tallies(database: Database) -> None:
    for age, span in _MERGES:
        before = (time.time() - age) // span * span
        old = select(TallyRow).where(TallyRow.seconds < span, TallyRow.started_at < before).limit(_MERGED_AT_ONCE)
        while True:
            with database.write() as session:
                if not (rows := session.scalars(old).all()):
                    break
                merged: dict[tuple[int, int, float], Any] = defaultdict(float)
                for row in rows:
                    merged[row.log_id, row.revision, row.started_at // span * span] += _unpacked(row.counts)
                session.execute(delete(TallyRow).where(TallyRow.id.in_([row.id for row in rows])))
                session.execute(insert(TallyRow), [_row(*key, span, counts) for key, counts in merged.items()])


def _row(log_id: int, revision: int, started_at: float, seconds: int, counts: Floats) -> dict[str, Any]:
    packed = zlib.compress(counts.astype("<f8").tobytes(), 1)
    own = {"started_at": started_at, "seconds": seconds, "counts": packed}
    return {"id": uuid.uuid4().hex, "log_id": log_id, "revision": revision, **own}


def _unpacked(counts: bytes) -> Floats:
    return np.frombuffer(zlib.decompress(counts), "<f8")

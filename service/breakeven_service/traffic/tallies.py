"""Each worker counts in memory, and writes once a second. A killed worker loses its last second of counts."""

import asyncio
import time
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import delete, insert, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from breakeven.arrays import Floats
from breakeven_service.storage.database import Database
from breakeven_service.traffic.tables import TallyRow

_WRITE_SECONDS = 1
_MERGES = ((600, 60), (7200, 3600))  # from this age on, in spans of this length
_MERGED_AT_ONCE = 2000


class Tally(NamedTuple):
    revision: int
    started_at: float
    counts: Floats


class Tallies:
    """Only the event loop touches it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._open: dict[tuple[int, int], tuple[float, Floats]] = {}
        self._writing = asyncio.Lock()

    def of(self, log_id: int, revision: int, size: int) -> Floats:
        """To be added to at once: after an await it may have been written."""
        if (found := self._open.get((log_id, revision))) is None:
            found = self._open[log_id, revision] = time.time(), np.zeros(size)
        return found[1]

    async def keep_writing(self) -> None:
        while True:
            await asyncio.sleep(_WRITE_SECONDS)
            await asyncio.shield(self.write())

    async def write(self) -> None:
        async with self._writing:
            closed, self._open = self._open, {}
            try:
                if closed:
                    await asyncio.to_thread(self._insert, closed)
            except SQLAlchemyError:  # they wait for the database, and take no more room meanwhile
                for (log_id, revision), (_, counts) in closed.items():
                    self.of(log_id, revision, len(counts))[:] += counts

    def _insert(self, closed: dict[tuple[int, int], tuple[float, Floats]]) -> None:
        rows = [_row(*key, started_at, _WRITE_SECONDS, counts) for key, (started_at, counts) in closed.items()]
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

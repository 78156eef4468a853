"""The time of the rows in a log, kept so that a span which has ended never gains a row.

A writer locks the table first, and only then reads the database's clock for its rows. A reader waits until its span
has ended by that clock, and then for the writers that hold the lock. Any later writer has a later time.
"""

import time

from sqlalchemy import text
from sqlalchemy.orm import Session

from breakeven.errors import Unavailable
from breakeven_service.db.database import Database

POSTGRESQL_CLOCK = "extract(epoch FROM clock_timestamp())"  # in seconds since 1970

_MAX_SECONDS_AHEAD = 5.0  # a caller's clock may be ahead of the database's; a span that ends even later is still open
_TIMEOUT_SECONDS = 20.0
_POLL_SECONDS = 0.01

# Looking at the locks, unlike taking one, makes no writer queue behind the reader.
_SELECT_POSTGRESQL_WRITERS = text(
    "SELECT virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock' "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
    "AND relation IN ('decisions'::regclass, 'tallies'::regclass)"
)


def read_clock(session: Session) -> float:
    """The database's time, in seconds since 1970. It is the same for every replica."""
    if session.get_bind().dialect.name == "sqlite":
        return time.time()  # all that use the file are on this machine
    return float(session.execute(text(f"SELECT {POSTGRESQL_CLOCK}")).scalar_one())


def lock_and_read_clock(session: Session, table: str) -> float:
    """The time for rows that a write transaction is about to add to `table`."""
    if session.get_bind().dialect.name != "sqlite":  # where a write transaction has the only lock already
        session.execute(text(f"LOCK TABLE {table} IN ROW EXCLUSIVE MODE"))
    return read_clock(session)


def wait_until_complete(database: Database, until: float, *, lag_seconds: float = 0.0) -> None:
    """Waits until every row from before `until` has committed. Call it before the transaction that reads them.

    `lag_seconds` is how far a writer may date its rows back. It returns at once if `until` is well in the future.
    """
    with database.read() as session:
        seconds_ahead = until - read_clock(session)
    if seconds_ahead > _MAX_SECONDS_AHEAD:
        return
    time.sleep(max(seconds_ahead + lag_seconds, 0.0))
    if database.is_sqlite:
        with database.write(any_schema=True):  # writers take turns
            return
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    writers = _list_postgresql_writers(database)
    while writers:
        if time.monotonic() > deadline:
            cause = "Decisions of that span are still being stored."
            raise Unavailable("span_incomplete", cause, remedy="Try again shortly.")
        time.sleep(_POLL_SECONDS)
        writers &= _list_postgresql_writers(database)


def _list_postgresql_writers(database: Database) -> set[str]:
    with database.read() as session:
        return set(session.scalars(_SELECT_POSTGRESQL_WRITERS))

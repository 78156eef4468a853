"""The writer's side of the lease under which workers hold keys and policies. `auth/snapshot.py` has the reader's."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection
from sqlalchemy.orm import Session

from breakeven_service.db.database import Database
from breakeven_service.db.models import Counter

LEASE_SECONDS = 0.1  # not a setting: a writer must outwait every replica

_CLOCK_MARGIN = 1.02  # two machines' clocks need not tick alike
_CHANGE_MARK = "changes"  # its row among the counters
_CHANGE_MARK_BITS = 62

SELECT_CHANGE_MARK = f"SELECT last FROM counters WHERE name = '{_CHANGE_MARK}'"


@contextmanager
def live_change(database: Database) -> Iterator[Session]:
    """A write to keys or policies. It ends once no worker that reaches the database can use the old state."""
    with database.write() as session:
        yield session
        session.merge(Counter(name=_CHANGE_MARK, last=secrets.randbits(_CHANGE_MARK_BITS)))
    time.sleep(LEASE_SECONDS * _CLOCK_MARGIN)


def read_change_mark(connection: Connection) -> int:
    """The number that stands for the present keys and policies, or 0 before the first.

    It is random, because a count would repeat after a restore.
    """
    return connection.exec_driver_sql(SELECT_CHANGE_MARK).scalar() or 0

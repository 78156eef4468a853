"""The writer's side of the lease under which workers hold keys and policies. `auth/snapshot.py` has the reader's."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import Session

from breakeven_service.db.counters import next_number
from breakeven_service.db.database import Database

LEASE_SECONDS = 0.1  # not a setting: a writer must outwait every replica
CHANGE_COUNTER = "changes"  # the name of the counter that workers poll

_CLOCK_MARGIN = 1.02  # two machines' clocks need not tick alike


@contextmanager
def live_change(database: Database) -> Iterator[Session]:
    """A write to keys or policies. It ends once no worker that reaches the database can use the old state."""
    with database.write() as session:
        yield session
        next_number(session, CHANGE_COUNTER)
    time.sleep(LEASE_SECONDS * _CLOCK_MARGIN)

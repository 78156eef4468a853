"""The writer's side of the lease under which workers hold keys and policies."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import Session

from breakeven_service.db.counters import next_number
from breakeven_service.db.database import Database

LEASE_SECONDS = 0.1  # not a setting: a writer must outwait every replica
CHANGES = "changes"


@contextmanager
def live_change(database: Database) -> Iterator[Session]:
    """A write to keys or policies. It ends once no worker that reaches the database can use the old state."""
    with database.write() as session:
        yield session
        next_number(session, CHANGES)
    time.sleep(LEASE_SECONDS * 1.02)  # two machines' clocks need not tick alike

"""Numbers that are not given twice, even after what bore them is deleted.

They are given again if the database goes back to an earlier state, so nothing in memory may be keyed on them alone.
"""

from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven_service.db.models import Counter


def next_number(session: Session, name: str) -> int:
    """The counter's next number, from 1. `session` must be a write transaction."""
    counter = session.get(Counter, name) or Counter(name=name, last=0)
    counter.last += 1
    session.add(counter)
    return counter.last


def is_blank(session: Session) -> bool:
    """Whether the database has never had a key, a job, a model or a policy."""
    return session.scalar(select(Counter.name).limit(1)) is None

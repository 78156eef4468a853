"""Numbers that are never given twice, even after what bore them is deleted."""

from sqlalchemy.orm import Session

from breakeven_service.db.models import Counter


def next_number(session: Session, name: str) -> int:
    """The counter's next number, from 1. `session` must be a write transaction."""
    counter = session.get(Counter, name) or Counter(name=name, last=0)
    counter.last += 1
    session.add(counter)
    return counter.last

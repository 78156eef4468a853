"""Numbers that are never given twice, even after what bore them is deleted."""

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, Session, mapped_column

from breakeven_service.storage.database import Row


class Counter(Row):
    __tablename__ = "counters"

    name: Mapped[str] = mapped_column(primary_key=True)
    last: Mapped[int] = mapped_column(BigInteger)


def next_number(session: Session, name: str) -> int:
    """Counts from 1. `session` must be a write transaction."""
    counter = session.get(Counter, name) or Counter(name=name, last=0)
    counter.last += 1
    session.add(counter)
    return counter.last

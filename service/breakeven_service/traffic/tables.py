from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from breakeven_service.storage.database import Row


class TallyRow(Row):
    """What one revision scored in `seconds` from `started_at`. Rows add up, and older ones are merged."""

    __tablename__ = "tallies"
    __table_args__ = (Index(None, "log_id", "started_at"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    log_id: Mapped[int]
    revision: Mapped[int]
    started_at: Mapped[float]  # in seconds since 1970
    seconds: Mapped[int] = mapped_column(index=True)
    counts: Mapped[bytes]  # zlib of float64s: the tally of `count_decisions`, then unseen categories by feature

from sqlalchemy import BigInteger, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from breakeven_service.storage.database import Row

MICROSECONDS = 1_000_000


class DecisionRow(Row):
    """It has no foreign key, whose check would take as long as the insert: `cleaning` removes what is left over."""

    __tablename__ = "decisions"
    __table_args__ = (Index(None, "log_id", "decided_at"),)

    log_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    id: Mapped[str] = mapped_column(Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True)
    revision: Mapped[int]
    decided_at: Mapped[int] = mapped_column(BigInteger)  # in microseconds since 1970
    entry: Mapped[bytes]  # see `ledger.entries`
    record: Mapped[bytes | None]  # JSON
    outcome: Mapped[str | None]
    outcome_at: Mapped[int | None] = mapped_column(BigInteger)

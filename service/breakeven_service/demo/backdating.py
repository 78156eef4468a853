"""Dates the demo's replayed decisions by their payments, so that its monitor has weeks to draw.

The service dates a decision by its own clock, and no route changes that. So this writes to the demo's own database.
"""

from __future__ import annotations

from datetime import datetime

from sqlalchemy import update

from breakeven._base.lazy_imports import pl
from breakeven_service.db.database import Database
from breakeven_service.db.models import DecisionRow, TallyRow
from breakeven_service.features.decisions.log import DecisionLog
from breakeven_service.features.traffic.tallies import SECONDS_PER_HOUR


def backdate_tallies(database: Database, policy: str, *, counted_since: float, to: datetime) -> None:
    """Moves the counts that were written since that time, in seconds since 1970, to the hour that starts at `to`."""
    with database.write() as session:
        session.execute(
            update(TallyRow)
            .where(TallyRow.log_id == DecisionLog(session, policy).log_id, TallyRow.started_at >= counted_since)
            .values(started_at=to.timestamp(), seconds=SECONDS_PER_HOUR)
        )


def backdate_decisions(database: Database, policy: str, payments: pl.DataFrame) -> None:
    """Gives the decision on each payment that payment's time."""
    times = payments.select(id="payment_id", decided_at=pl.col("time").dt.epoch("us"))
    with database.write() as session:
        session.execute(update(DecisionRow), times.with_columns(log_id=DecisionLog(session, policy).log_id).to_dicts())

"""The monitor's query and answer."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from breakeven.decision_log.accounts import Account
from breakeven.errors import Notice
from breakeven.traffic.estimate import PriorEstimate
from breakeven_service.features.decisions.schemas import Span


class MonitorQuery(Span):
    """The span and the length of a period. By default, the last 30 periods, and as much before as outcomes take."""

    period: Literal["hour", "day", "week"] = "day"


class MonitorRow(BaseModel):
    """What one revision did in one period, or in the whole span."""

    start: datetime | None = Field(description="Null in a row for the whole span.")
    revision: int
    version: int
    volume: int
    action_rates: dict[str, float]
    planned_action_rates: dict[str, float] | None = Field(description="On held-out rows, at the revision's prior.")
    prior: float
    estimated_prior: PriorEstimate | None
    score_drift: float | None = Field(description="The population stability index, against the plan.")
    unseen_categories: dict[str, int]
    expected_cost: float | None = Field(description="Per record, of all traffic.")
    outcomes: Account | None = Field(description="Of the stored decisions that are old enough.")


class Monitor(BaseModel):
    """A policy's traffic and outcomes: in all, by revision, and by period and revision."""

    policy: str
    since: datetime
    mature_until: datetime = Field(description="Later decisions do not count under `outcomes` yet.")
    volume: int
    outcomes: Account | None
    revisions: list[MonitorRow]
    periods: list[MonitorRow]
    warnings: list[str]
    warning_details: list[Notice] = []

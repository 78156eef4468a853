from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from breakeven.ledger.accounts import Account
from breakeven.traffic.estimate import PriorEstimate
from breakeven_service.storage.pages import PageQuery
from breakeven_service.web.bodies import Input, Name, Text


def _moment(text: object) -> datetime:
    with suppress(ValueError, TypeError, OverflowError):
        time = text if isinstance(text, datetime) else datetime.fromisoformat(text)  # type: ignore[arg-type]
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    raise ValueError("Write a date or time, such as 2026-03-31 or 2026-03-31T14:00:00Z")


Moment = Annotated[datetime, BeforeValidator(_moment)]


class Span(Input):
    """Of the time of deciding. A time with no offset is UTC."""

    since: Moment | None = None
    until: Moment | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("Make since earlier than until")
        return self

    def seconds(self) -> tuple[float, float]:
        return self.since.timestamp() if self.since else 0.0, self.until.timestamp() if self.until else 2.0**37


class Decision(BaseModel):
    id: str
    revision: int
    decided_at: datetime
    action: str
    planned_action: str = Field(description="Differs from `action` where the decision was `explored`.")
    explored: bool
    action_probability: float = Field(description="The chance that exploring gave this action.")
    probability: float
    model_probability: float
    probabilities: dict[str, float]
    threshold: float | None
    expected_cost: float
    costs: dict[str, dict[str, float]] = Field(description="This record's own, by action and class.")
    record: dict[str, Any] | None = Field(description="Null unless the revision had `keep_records`.")
    outcome: str | None = Field(description="As reported; never an assumed one.")
    outcome_at: datetime | None


class DecisionPageQuery(PageQuery):
    cursor: str | None = Field(None, pattern=r"^[^\x00]+$", description="`next` of the page before.")


class Outcome(BaseModel):
    id: str | int | list[str | int] = Field(description="As in the result; or the values of several id fields.")
    label: str | int | bool | None = Field(description="Null takes an outcome back.")


class OutcomesRequest(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"outcomes": [{"id": "A-1", "label": "yes"}]}]})

    outcomes: list[Outcome]


class OutcomesReport(BaseModel):
    recorded: int = 0
    corrected: int = 0
    unchanged: int = 0
    unknown: int = 0
    unknown_ids: list[str] = Field([], description="The first 1,000.")


class MonitorQuery(Span):
    """By default, the last 30 periods, and as much before as outcomes take."""

    period: Literal["hour", "day", "week"] = "day"


class MonitorRow(BaseModel):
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
    policy: str
    since: datetime
    mature_until: datetime = Field(description="Later decisions do not count under `outcomes` yet.")
    volume: int
    outcomes: Account | None
    revisions: list[MonitorRow]
    periods: list[MonitorRow]
    warnings: list[str]


class DatasetRequest(Span):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "loans-2027"}]})

    name: Name
    more_fields: list[Text] = Field(
        [], max_length=500, description="Of the kept records, beside those the policy reads."
    )

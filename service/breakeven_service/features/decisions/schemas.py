"""The requests and answers of the decision log's routes."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from breakeven_service.db.pages import PageQuery
from breakeven_service.http.schemas import RequestModel


def _moment(text: object) -> datetime:
    with suppress(ValueError, TypeError, OverflowError):
        time = text if isinstance(text, datetime) else datetime.fromisoformat(text)  # type: ignore[arg-type]
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    raise ValueError("Write a date or time, such as 2026-03-31 or 2026-03-31T14:00:00Z")


Moment = Annotated[datetime, BeforeValidator(_moment)]


class Span(RequestModel):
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

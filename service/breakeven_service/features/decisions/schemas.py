"""The requests and answers of the decision log's routes."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from breakeven_service.db.pages import PageQuery
from breakeven_service.http.schemas import RequestModel

FileFormat = Literal["csv", "parquet"]
FILE_MEDIA_TYPES: dict[FileFormat, str] = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}

_FAR_FUTURE_SECONDS = 2.0**37  # in the year 6325, which a datetime and a 64-bit count of microseconds can both hold
_TIME_REMEDY = "Write a date or time, such as 2026-03-31 or 2026-03-31T14:00:00Z"


def _parse_time(value: object) -> datetime:
    """Reads an ISO 8601 date or time, and gives it in UTC."""
    if not isinstance(value, str | datetime):
        raise ValueError(_TIME_REMEDY)
    try:
        time = datetime.fromisoformat(value) if isinstance(value, str) else value
        if time.tzinfo is None:
            return time.replace(tzinfo=UTC)
        return time.astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(_TIME_REMEDY) from None


UtcTime = Annotated[datetime, BeforeValidator(_parse_time)]


class Span(RequestModel):
    """A span of the time of deciding. A time with no offset is UTC."""

    since: UtcTime | None = None
    until: UtcTime | None = None

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.since is not None and self.until is not None and self.since >= self.until:
            raise ValueError("Make since earlier than until")
        return self

    def seconds(self) -> tuple[float, float]:
        """`since` and `until` in seconds since 1970. An end that was left out excludes nothing."""
        since = 0.0 if self.since is None else self.since.timestamp()
        until = _FAR_FUTURE_SECONDS if self.until is None else self.until.timestamp()
        return since, until


class Decision(BaseModel):
    """A stored decision, with its outcome if one was reported."""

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
    """A page of decisions, whose cursor is an id and so may be any text."""

    cursor: str | None = Field(None, pattern=r"^[^\x00]+$", description="`next` of the page before.")

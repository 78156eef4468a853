"""The requests and answers of the history routes."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from breakeven.errors import Notice
from breakeven_service.http.schemas import RequestModel, Text


class PastRecords(BaseModel):
    """Past records as JSON, each with its time, keys and amounts, and with its id and label if those are known."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"records": [{"id": 1, "time": "2027-01-05", "card": "c1", "amount": 20}]}]}
    )

    records: list[dict[str, Any]]


class PastRecordsReport(BaseModel):
    """How many of the records were new, gave a known one its label or other values, or changed nothing."""

    added: int
    updated: int
    unchanged: int
    warnings: list[str]
    warning_details: list[Notice] = []


class HistorySummary(BaseModel):
    """What a policy's history is made of."""

    time: str
    keys: list[str | list[str]]
    amounts: list[str]
    records: int
    last_time: datetime | float | None = Field(description="Of the latest record. Null if there is none.")


class EntityQuery(RequestModel):
    at: Text | None = Field(
        None, description="A time as records give it. Default: just after the entity's last record."
    )


class DecayedSums(BaseModel):
    """Sums in which a record counts half as much for each half-life of its age."""

    half_life_days: float
    records: float
    amounts: dict[str, float]
    known_outcomes: float = Field(description="Of the records that are older than the version's outcome delay.")
    positives: float


class Entity(BaseModel):
    """What a record of this entity would see at the time `at`. A time that is a number stays one."""

    key: str | list[str]
    value: str | list[str]
    records: int = Field(description="All that the history has of it, whatever their age.")
    last_time: datetime | float
    at: datetime | float
    sums: list[DecayedSums]

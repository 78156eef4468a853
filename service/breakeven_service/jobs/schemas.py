"""A job as the API shows it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from breakeven_service.http.problems import Problem

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED_STATES = ("queued", "running")


# Read from a `JobRow`. A job that has succeeded has a `result`, and one that failed or was cancelled has an `error`.
class Job(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    kind: str
    state: JobState
    progress: float = Field(ge=0, le=1)
    stage: str
    request: dict[str, Any]
    result: dict[str, Any] | None
    error: Problem | None
    attempts: int
    created_at: datetime
    created_by: str
    finished_at: datetime | None

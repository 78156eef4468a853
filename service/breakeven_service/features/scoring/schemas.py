"""The score route's schemas.

Only `ScoreQuery` validates anything. The others document the bodies, which `breakeven.scoring` reads and writes.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from breakeven.errors import Notice
from breakeven_service.features.datasets.schemas import FileQuery
from breakeven_service.http.schemas import CommaSeparated


class ScoreQuery(FileQuery):
    explain: bool = Field(False, description="Add each action's expected cost, and what moved the score most.")
    keep: CommaSeparated = Field([], description="For a table: input columns to carry through; `*` is all.")
    on_error: Literal["fail", "report"] = Field("fail", description="For a table: `report` gives a bad row an `error`.")


class ScoreRequest(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"records": [{"amount": 900, "purpose": "car"}]}]})

    records: list[dict[str, Any]]


class ScoreReason(BaseModel):
    feature: str
    effect: float = Field(description="On the log-odds, against typical values of that feature.")
    rule: str | None = Field(None, description="Of a model that is made of rules: the one that fired.")
    since: str | None = Field(None, description="The effect is that of the days from this date to `feature`.")
    words: list[str] | None = Field(None, description="Of a text: its words that pushed furthest in this direction.")


class ScoreResult(BaseModel):
    action: str = Field(examples=["flag"])
    probability: float = Field(description="Of the positive class, corrected to the policy's prior.", examples=[0.0439])
    model_probability: float = Field(description="Before that correction.", examples=[0.2])
    threshold: float | None = Field(description="This record's own cut.", examples=[0.01961])
    expected_cost: float = Field(description="Of the chosen action.", examples=[0.9561])
    probabilities: dict[str, float] | None = Field(None, description="By class; sent if there are more than two.")
    expected_costs: dict[str, float] | None = Field(None, description="By action; sent with `explain`.")
    reasons: list[ScoreReason] | None = Field(None, description="Sent with `explain`.")
    id: str | None = Field(None, description="This and the next three are sent where the policy has `id_field`.")
    replayed: bool | None = Field(None, description="The id had a decision already, and this is it.")
    stored: bool | None = None
    explored: bool | None = Field(None, description="The action was drawn at random, and is not the cheapest.")
    revision: int | None = Field(None, description="Of a replayed decision.")


class ScoreAnswer(BaseModel):
    policy: str = Field(examples=["loans"])
    revision: int = Field(examples=[2])
    model: str = Field(examples=["loans"])
    version: int = Field(examples=[1])
    training_prior: float = Field(examples=[0.1])
    prior: float | dict[str, Any] = Field(examples=[0.02])
    results: list[ScoreResult]
    warnings: list[str] = Field(examples=[[]])
    warning_details: list[Notice] = []
    stale: bool = Field(False, description="Sent, as true, only while the database is out of reach.")

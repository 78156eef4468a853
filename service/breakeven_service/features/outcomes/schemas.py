"""The requests and answers of the outcome routes."""

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from breakeven_service.features.decisions.schemas import Span
from breakeven_service.http.schemas import Name, Text


class Outcome(BaseModel):
    """The true class of the record of one decision."""

    id: str | int | list[str | int] = Field(description="As in the result; or the values of several id fields.")
    label: str | int | bool | None = Field(description="Null takes an outcome back.")


class OutcomesRequest(BaseModel):
    """Outcomes, as JSON."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"outcomes": [{"id": "A-1", "label": "yes"}]}]})

    outcomes: list[Outcome]


class OutcomesReport(BaseModel):
    """How many of the outcomes were new, changed a label, changed nothing, or matched no decision."""

    recorded: int = 0
    corrected: int = 0
    unchanged: int = 0
    unknown: int = 0
    unknown_ids: list[str] = Field([], description="The first 1,000.")


class DatasetRequest(Span):
    """The dataset to make, and the span of the decisions that go into it."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "loans-2027"}]})

    name: Name
    more_fields: list[Text] = Field(
        [], max_length=500, description="Of the kept records, beside those the policy reads."
    )
    for_history: StrictBool = Field(
        False, description="Keep decisions with no outcome too, as training with history needs. Always so with history."
    )

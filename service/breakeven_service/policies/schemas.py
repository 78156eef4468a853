from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from breakeven_service.versions.schemas import ClassPrior
from breakeven_service.web.bodies import Input, Name, Number, Ordinal, Share

Cost = Annotated[Number, Field(ge=-1e15, le=1e15)]
Note = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]
VersionChoice = Annotated[
    Annotated[Ordinal, Field(strict=True), Tag("<number>")] | Annotated[Literal["latest"], Tag("<latest>")],
    Discriminator(lambda value: "<latest>" if isinstance(value, str) else "<number>"),
]

_SPELLINGS = '{"ratio": 20}, {"threshold": 0.2} or {"false_positive": 1, "false_negative": 20}'


class Costs(Input):
    """One of several spellings. A gain is a negative cost."""

    ratio: Annotated[Cost, Field(gt=0)] | None = Field(None, description="A miss costs this many false alarms.")
    threshold: Annotated[Share, Field(ge=1e-15)] | None = Field(None, description="The ratio that this cut implies.")
    false_positive: Cost | None = None
    false_negative: Cost | None = None
    true_positive: Cost | None = Field(None, description="Default 0.")
    true_negative: Cost | None = Field(None, description="Default 0.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_bare(cls, value: Any) -> Any:
        if isinstance(value, list):
            raise ValueError(f"A bare array is refused, because nobody agrees on its orientation. Write {_SPELLINGS}")
        if not isinstance(value, dict | Costs):
            raise ValueError(f"Write {_SPELLINGS}")
        return value

    @model_validator(mode="after")
    def _one_spelling(self) -> Self:
        stated = self.model_dump(exclude_none=True).keys()
        if stated - {"true_positive", "true_negative"} != {"false_positive", "false_negative"} and stated not in (
            {"ratio"},
            {"threshold"},
        ):
            raise ValueError(f"Write exactly one of {_SPELLINGS}")
        return self


class PolicyChange(Input):
    """Replaces the fields that it names; null resets one."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"costs": {"ratio": 50}, "note": "Losses doubled."}]})

    model: Name | None = None
    version: VersionChoice | None = Field(None, description="Only `latest`, a number or another model repins.")
    costs: Costs | None = None
    prior: ClassPrior | None = Field(None, description="The positive class's share here. Default: the version's.")
    cost_unit: Annotated[str, Field(max_length=40)] | None = Field(None, description="Such as `EUR`, for display.")
    absent_is_missing: Annotated[bool, Field(strict=True)] | None = Field(
        None, description="By default an absent feature is an error, and only null is a missing value."
    )
    note: Note | None = Field(None, description="Why; kept in the history.")


class WholePolicy(PolicyChange):
    """Sets every field."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "loans", "costs": {"ratio": 20}, "prior": 0.02}]}
    )

    model: Name
    costs: Costs


class Rollback(Input):
    revision: Annotated[Ordinal, Field(strict=True, examples=[1])]
    note: Note | None = None


class PolicySettings(BaseModel):
    """What a revision was told, with its version pinned."""

    model: str
    version: int
    costs: dict[str, Any]
    prior: float | dict[str, Any] | None = None
    cost_unit: str | None = None
    absent_is_missing: bool = False


class PolicyReport(BaseModel):
    """What a revision's settings came to."""

    prior: float | dict[str, Any] = Field(description="As stated, or else the version's.")
    prior_source: Literal["stated", "version", "training_data"]
    training_prior: float
    classes: list[str]
    positive: str
    actions: list[str]
    summary: str
    threshold: float | None = Field(description="The cut on the corrected probability.")
    model_threshold: float | None = Field(description="The same cut on the model's own probability.")
    score_threshold: float | None = Field(description="The same cut on the scale of a `score_column`.")
    changes: dict[str, dict[Literal["from", "to"], Any]] = Field({}, description="Against the revision before.")
    warnings: list[str]


class _RevisionName(BaseModel):
    name: str
    revision: int


class Policy(PolicyReport, PolicySettings, _RevisionName):
    note: str | None
    created_at: datetime
    created_by: str

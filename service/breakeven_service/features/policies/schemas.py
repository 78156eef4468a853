from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, StrictBool, Tag, model_validator

from breakeven.policy.segments import MAX_SEGMENTS, is_by_segment
from breakeven.policy.solve import ConstraintResult
from breakeven.policy.spec import PolicySpec
from breakeven_service.features.policies.feedback_schemas import (
    ActionName,
    AssumeOutcome,
    Explore,
    FieldName,
    IdField,
    TrackPrior,
)
from breakeven_service.features.versions.schemas import ClassPrior
from breakeven_service.http.schemas import Name, Number, Ordinal, RequestModel, Share, Text

Cost = Annotated[Number, Field(ge=-1e15, le=1e15)]
Cell = Annotated[
    Annotated[Cost, Tag("<number>")] | Annotated[str, Tag("<formula>")],
    Discriminator(lambda value: "<formula>" if isinstance(value, str) else "<number>"),
]
Floor = Annotated[Number, Field(gt=0, le=1)]
Note = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]
VersionChoice = Annotated[
    Annotated[Ordinal, Field(strict=True), Tag("<number>")] | Annotated[Literal["latest"], Tag("<latest>")],
    Discriminator(lambda value: "<latest>" if isinstance(value, str) else "<number>"),
]

MAX_ACTIONS = 20
_SPELLINGS = (
    '{"ratio": 20}, {"threshold": 0.2}, {"false_positive": 1, "false_negative": 20} '
    'or {"actions": {ACTION: {CLASS: COST, ...}, ...}}'
)


class Costs(RequestModel):
    """One of several spellings. Any cell may be a formula over a record's fields. A gain is a negative cost."""

    ratio: Annotated[Cost, Field(gt=0)] | None = Field(None, description="A miss costs this many false alarms.")
    threshold: Share | None = Field(None, description="The ratio that this cut implies.")
    false_positive: Cell | None = None
    false_negative: Cell | None = None
    true_positive: Cell | None = Field(None, description="Default 0.")
    true_negative: Cell | None = Field(None, description="Default 0.")
    actions: Annotated[dict[ActionName, dict[Text, Cell]], Field(min_length=2, max_length=MAX_ACTIONS)] | None = Field(
        None, description="By action, then by true class. A tie goes to the action listed first."
    )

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
            {"actions"},
        ):
            raise ValueError(f"Write exactly one of {_SPELLINGS}")
        return self


class SegmentPrior(RequestModel):
    by: Text = Field(description="A field of the records; it need not be a feature.")
    values: dict[Text, ClassPrior] = Field(min_length=1, max_length=MAX_SEGMENTS)
    default: ClassPrior | None = Field(None, description="For each other value. Default: the version's prior.")


Prior = Annotated[
    Annotated[ClassPrior, Tag("<overall>")] | Annotated[SegmentPrior, Tag("<by segment>")],
    Discriminator(
        lambda value: "<by segment>" if isinstance(value, SegmentPrior) or is_by_segment(value) else "<overall>"
    ),
]


class Constraints(RequestModel):
    """Planned on held-out rows: none is a live counter."""

    max_rate: dict[ActionName, Share] | None = Field(None, description="By action.")
    min_recall: Floor | None = None
    min_precision: Floor | None = None
    max_false_positive_rate: Share | None = None


class PolicyChange(RequestModel):
    """Replaces the fields that it names; null resets one."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"costs": {"ratio": 50}, "note": "Losses doubled."}]})

    model: Name | None = None
    version: VersionChoice | None = Field(None, description="Only `latest`, a number or another model repins.")
    costs: Costs | None = None
    prior: Prior | None = Field(None, description="The positive class's share here. Default: the version's.")
    cost_unit: Annotated[str, Field(max_length=40)] | None = Field(None, description="Such as `EUR`, for display.")
    absent_is_missing: StrictBool | None = Field(
        None, description="By default an absent feature is an error, and only null is a missing value."
    )
    cost_fields: Annotated[list[FieldName], Field(max_length=100)] | None = Field(
        None, description="Fields that formulas or segments read, and the training data lacks."
    )
    constraints: Constraints | None = None
    catches: Annotated[list[ActionName], Field(min_length=1)] | None = Field(
        None, description="The actions that count as flagging. Default: all but the first."
    )
    evidence_dataset: Name | None = Field(
        None, description="Labelled rows to solve constraints and segments on. Default: the version's held-out rows."
    )
    id_field: IdField | None = Field(None, description="What identifies one decision. Turns on the decision log.")
    keep_records: StrictBool | None = Field(None, description="Store each record with its decision.")
    on_store_failure: Literal["fail", "answer"] | None = Field(None, description="Default `fail`.")
    outcome_delay_days: Annotated[Number, Field(ge=0, le=3650)] | None = Field(
        None, description="How long labels take."
    )
    assume_outcome: AssumeOutcome | None = None
    explore: Explore | None = None
    track_prior: TrackPrior | None = Field(None, description="Naming it also resumes tracking that was paused.")
    note: Note | None = Field(None, description="Why; kept in the history.")


class WholePolicy(PolicyChange):
    """Sets every field."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "loans", "costs": {"ratio": 20}, "prior": 0.02}]}
    )

    model: Name
    costs: Costs


class Rollback(RequestModel):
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
    cost_fields: list[str] | None = None
    constraints: dict[str, Any] | None = None
    catches: list[str] | None = None
    evidence_dataset: str | None = None
    id_field: str | list[str] | None = None
    keep_records: bool = False
    on_store_failure: Literal["fail", "answer"] = "fail"
    outcome_delay_days: float = 0.0
    assume_outcome: dict[str, Any] | None = None
    explore: dict[str, Any] | None = None
    track_prior: dict[str, float] | None = None
    tracking: Literal["on", "paused"] | None = Field(None, description="A stated prior or a rollback pauses it.")

    def terms(self) -> PolicySpec:
        return PolicySpec(**self.model_dump(include=set(PolicySpec.__dataclass_fields__)))

    def id_fields(self) -> tuple[str, ...]:
        return (self.id_field,) if isinstance(self.id_field, str) else tuple(self.id_field or ())


class Band(BaseModel):
    action: str
    low: float
    high: float


class PolicyReport(BaseModel):
    """What a revision's settings came to."""

    prior: float | dict[str, Any] = Field(description="As stated, or else the version's.")
    prior_source: Literal["stated", "version", "training_data", "tracked"]
    training_prior: float
    classes: list[str]
    positive: str
    actions: list[str]
    summary: str
    threshold: float | None = Field(description="The cut on the corrected probability.")
    model_threshold: float | None = Field(description="The same cut on the model's own probability.")
    score_threshold: float | None = Field(description="The same cut on the scale of a `score_column`.")
    bands: list[Band] | None = Field(description="Where each of more than two actions wins, for fixed costs.")
    constraint_results: list[ConstraintResult]
    fields: dict[str, str] = Field(description="The type of each field that formulas and segments read.")
    changes: dict[str, dict[Literal["from", "to"], Any]] = Field({}, description="Against the revision before.")
    warnings: list[str]


class _RevisionName(BaseModel):
    name: str
    revision: int


class Policy(PolicyReport, PolicySettings, _RevisionName):
    note: str | None
    created_at: datetime
    created_by: str


class CostTable(BaseModel):
    actions: list[str]
    classes: list[str] = Field(description="The positive class is last.")
    cells: list[list[float | str]] = Field(description="By action, then by true class: a number or a formula.")

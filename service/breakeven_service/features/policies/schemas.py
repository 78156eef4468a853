"""The requests and answers of the policy routes.

The settings themselves are declared in `breakeven.policy.spec`. The models here add which model version a policy is
pinned to, and what is said about each revision. A model's docstring is published in the OpenAPI document. Fields are
in the reverse order of a model's bases: those of the last base come first.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, StrictBool, Tag

from breakeven.errors import Notice
from breakeven.policy.planning import ConstraintResult
from breakeven.policy.schemas import RequestedSpec, StoredSpec
from breakeven.policy.setting_types import Costs
from breakeven.policy.spec import SETTING_NAMES, PolicySpec
from breakeven_service.http.schemas import Name, Ordinal, RequestModel


def _pick_version_branch(value: object) -> str:
    return "<latest>" if isinstance(value, str) else "<number>"


VersionChoice = Annotated[
    Annotated[Ordinal, Field(strict=True), Tag("<number>")] | Annotated[Literal["latest"], Tag("<latest>")],
    Discriminator(_pick_version_branch),
]
Note = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]  # PostgreSQL cannot store a NUL in text
Tracking = Literal["on", "paused"]
PriorSource = Literal["stated", "version", "training_data", "tracked"]

# By setting: the value that it had, and the one that it has.
Changes = dict[str, dict[Literal["from", "to"], Any]]


class _RequestedVersion(RequestModel):
    """The model version that a request asks for."""

    model: Name | None = None
    version: VersionChoice | None = Field(None, description="Only `latest`, a number or another model repins.")


class PolicyChange(RequestedSpec, _RequestedVersion):
    """Replaces the fields that it names; null resets one."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"costs": {"ratio": 50}, "note": "Losses doubled."}]})

    note: Note | None = Field(None, description="Why; kept in the history.")


class WholePolicy(PolicyChange):
    """Sets every field."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "loans", "costs": {"ratio": 20}, "prior": 0.02}]}
    )

    model: Name
    costs: Costs


# Asks for a new revision that decides as an earlier one did.
class Rollback(RequestModel):
    revision: Annotated[Ordinal, Field(strict=True, examples=[1])]
    note: Note | None = None
    include_log_settings: StrictBool = Field(
        False, description="Also bring back `id_field`, `keep_records` and the other settings of the decision log."
    )


class _PinnedVersion(BaseModel):
    """The model version that a revision scores with."""

    model: str
    version: int


class PolicySettings(StoredSpec, _PinnedVersion):
    """A revision's settings as they are stored: its model version, its spec, and whether its prior is being tracked."""

    tracking: Tracking | None = Field(None, description="A stated prior or a rollback pauses it.")

    def to_spec(self) -> PolicySpec:
        return PolicySpec(**self.model_dump(include=set(SETTING_NAMES)))

    def id_fields(self) -> tuple[str, ...]:
        """The fields that identify a decision. There are none unless decisions are stored."""
        if self.id_field is None:
            return ()
        if isinstance(self.id_field, str):
            return (self.id_field,)
        return tuple(self.id_field)


# The range of the corrected probability over which one action is the cheapest.
class Band(BaseModel):
    action: str
    low: float
    high: float


class PolicyReport(BaseModel):
    """What a revision's settings came to."""

    prior: float | dict[str, Any] = Field(description="As stated, or else the version's.")
    prior_source: PriorSource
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
    field_notations: dict[str, Any] = Field({}, description="How those were written, unless plain.")
    changes: Changes = Field({}, description="Against the revision before.")
    warnings: list[str]
    warning_details: list[Notice] = []


class _RevisionName(BaseModel):
    """Which revision of which policy an answer is about."""

    name: str
    revision: int


# One revision as the API answers it. Its `prior` is the report's, and so is never null.
class Policy(PolicyReport, PolicySettings, _RevisionName):
    note: str | None
    created_at: datetime
    created_by: str


# A revision's full cost matrix, however its costs were spelled.
class CostTable(BaseModel):
    actions: list[str]
    classes: list[str] = Field(description="The positive class is last.")
    cells: list[list[float | str]] = Field(description="By action, then by true class: a number or a formula.")

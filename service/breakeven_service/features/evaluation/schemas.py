"""The requests and answers of the evaluation routes. A model's docstring is published in the OpenAPI document."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, StrictBool, Tag, model_validator

from breakeven.errors import Notice
from breakeven.evaluation import reports
from breakeven.evaluation.selection import Selection
from breakeven.evaluation.sensitivity import BestRange, HullPoint, OperatingPoint, Regret
from breakeven.policy.setting_types import ActionName, ClassPrior, Costs, Prior
from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.policies.schemas import PolicyChange, PolicyReport
from breakeven_service.http.schemas import Name, Number, Ordinal, RequestModel, Share, Text

MAX_HULL_VERSIONS = 10

Beta = Annotated[Number, Field(gt=0, le=1000, description="Of F-beta.")]
Ratio = Annotated[Number, Field(ge=1e-9, le=1e9)]  # how many false alarms a miss costs

OBSERVED = "observed"  # as a prior: cost the rows as they are


def _pick_observed_branch(value: object) -> str:
    return "<observed>" if isinstance(value, str) else "<stated>"


_Observed = Annotated[Literal["observed"], Tag("<observed>")]
_IS_OBSERVED = Discriminator(_pick_observed_branch)
PriorOrObserved = Annotated[Annotated[Prior, Tag("<stated>")] | _Observed, _IS_OBSERVED]
ClassPriorOrObserved = Annotated[Annotated[ClassPrior, Tag("<stated>")] | _Observed, _IS_OBSERVED]
ShareOrObserved = Annotated[Annotated[Share, Tag("<stated>")] | _Observed, _IS_OBSERVED]


class LabelledRows(RequestModel):
    """The labelled rows to evaluate a version on."""

    model_config = ConfigDict(json_schema_extra={"examples": [{}]})

    dataset: Name | None = Field(None, description="Labelled rows. Default: the version's held-out rows.")
    target: Text | None = Field(None, description="Its column of labels. Default: the version's.")


class GroupedRows(LabelledRows):
    """Labelled rows, and what to group their figures by."""

    by: Text | None = Field(None, description="A column; `day`, `week` or `month`; or both, as in `opened:month`.")


class PolicyRows(GroupedRows):
    """The labelled rows to evaluate a policy on, which may be its own stored decisions."""

    decisions: Span | None = Field(
        None, description="Use the stored decisions of this span, and their outcomes; {} is all."
    )

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if self.decisions is not None and (self.dataset or self.target):
            raise ValueError("Give decisions or a dataset, not both")
        return self


class PreviewRequest(PolicyChange, PolicyRows):
    """The body of a PATCH, and the rows to try it on."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"costs": {"ratio": 50}}]})

    prior: PriorOrObserved | None = Field(
        None, description="As in a PATCH. `observed` leaves the policy's as it is, and costs the rows as they are."
    )
    current_actions_as: dict[ActionName, ActionName] = Field(
        {}, description="For an action that the change removes: the new one to cost it as."
    )
    charts: StrictBool = Field(False, description="Add the distribution of scores, and the cost at every cut.")


# The comparison of the live revision with a proposed one.
@dataclass(frozen=True, kw_only=True)
class Preview(reports.PolicyComparison):
    """`policy` is what saving the change would answer. `by` is what `groups` were made by."""

    selection: Selection
    by: str | None
    policy: PolicyReport


# How a policy or a version does on labelled rows.
@dataclass(frozen=True, kw_only=True)
class Evaluation(reports.Evaluation):
    """`observed_prior` is the rows' positive share, `prior` the one they were costed at, and `by` made the `groups`."""

    selection: Selection
    by: str | None


# Asks how a policy's live revision does on labelled rows.
class PolicyEvaluationRequest(PolicyRows):
    beta: Beta = 1.0
    prior: ClassPriorOrObserved | None = Field(
        None, description="What to weight the rows to; no decision changes. Default: a stated prior, else `observed`."
    )


# Asks how a version does on labelled rows, under costs and a prior that no policy holds.
class VersionEvaluationRequest(GroupedRows):
    beta: Beta = 1.0
    prior: PriorOrObserved | None = Field(
        None, description="Default: the one in the version's settings, else `observed`."
    )
    costs: Costs | None = Field(None, description="Default: those that flag above the prior.")


# Asks how a version does at each of several cost ratios and priors.
class SensitivityRequest(LabelledRows):
    ratios: list[Ratio] = Field([1, 2, 5, 10, 20, 50, 100, 200, 500, 1000], min_length=1, max_length=50)
    priors: Annotated[list[Share], Field(min_length=1, max_length=10)] | None = Field(
        None, description="Default: the one in the version's settings, else the rows' own."
    )


# An operating point for each prior and ratio, and the regret for each pair of ratios.
class Sensitivity(BaseModel):
    rows: int
    observed_prior: float
    selection: Selection
    points: list[OperatingPoint]
    regret: list[Regret]
    warnings: list[str]
    warning_details: list[Notice] = []


# Asks which of a model's versions is best at which cost ratios.
class HullRequest(LabelledRows):
    versions: Annotated[list[Ordinal], Field(min_length=1, max_length=MAX_HULL_VERSIONS)] | None = Field(
        None, description="Default: the ten newest that have the classes of the newest."
    )
    prior: ShareOrObserved | None = Field(
        None, description="Default: the one in the newest version's settings, else `observed`."
    )


# The ROC convex hull over several versions, and the range of cost ratios in which each is best.
class Hull(BaseModel):
    rows: int
    prior: float
    observed_prior: float
    selection: Selection
    versions: list[int]
    ranges: list[BestRange]
    hull: list[HullPoint]
    warnings: list[str]
    warning_details: list[Notice] = []

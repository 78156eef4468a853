"""The requests and answers of the routes for strategies and comparisons.

A class's docstring is its description in OpenAPI, so what is only for the code's readers is in comments.
"""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from breakeven.errors import Notice
from breakeven.policy.setting_types import ActionName, Constraints, Costs
from breakeven.policy.spec import PolicySpec
from breakeven.studies.comparison.shapes import DEFAULT_BUDGET_SECONDS, Unranked
from breakeven.training.catalog.strategy import Capability
from breakeven_service.features.versions.schemas import FitSettings, TrainingSettings
from breakeven_service.http.schemas import Name, Number, RequestModel, Text


# A way to train, as the API lists it.
class Strategy(BaseModel):
    name: str
    family: str
    summary: str
    options: dict[str, dict[str, Any]] = Field(description="The JSON Schema of each key of `strategy_options`.")
    holds_training_rows: bool = Field(description="Whether its models, and so their exports, may hold encoded rows.")
    two_classes: bool = Field(description="Whether it refuses a target of more classes.")
    can_use: list[Capability] = Field(description="It refuses `monotone` without that, and warns of the others.")


class ComparisonRequest(FitSettings):
    """The settings of a version, and the costs of a policy. `prior` serves both."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"dataset": "loans", "target": "defaulted", "costs": {"ratio": 20}}]}
    )

    dataset: Name
    target: Text = Field(description="The column of labels.")
    costs: Costs
    constraints: Constraints | None = None
    catches: Annotated[list[ActionName], Field(min_length=1)] | None = Field(None, description="As in a policy.")
    strategies: Annotated[list[Text], Field(min_length=1, max_length=200)] | None = Field(
        None, description="In the order in which they run. Default: all."
    )
    strategy_options: dict[Text, dict[Text, Any]] | None = Field(None, description="By strategy.")
    budget_seconds: Annotated[Number, Field(gt=0, le=86_400)] = Field(
        DEFAULT_BUDGET_SECONDS, description="After this, strategies that have not finished are left out."
    )

    def to_training_settings(self) -> TrainingSettings:
        return TrainingSettings(**self.model_dump(include=set(FitSettings.model_fields), exclude_none=True))

    def to_policy_spec(self) -> PolicySpec:
        return PolicySpec(**self.model_dump(include={"costs", "constraints", "catches"}, exclude_none=True))


class Gap(BaseModel):
    """Paired on the same rows. The intervals of all a ranking's gaps hold together at 95%."""

    value: float
    low: float
    high: float


# One strategy's entry in a ranking.
class Standing(BaseModel):
    strategy: str
    savings: float | None = Field(description="Against the best constant action; null where that costs 0 or less.")
    low: float | None = Field(description="Of the savings, at 95%.")
    high: float | None
    gap: Gap | None = Field(description="The winner's savings less these.")
    within_noise: bool = Field(description="Whether these rows cannot tell it from the winner.")
    cost_per_record: float
    extra_cost_per_record: Gap = Field(description="Over the winner's.")
    uncorrected_savings: float | None = Field(description="Of its raw score, cut at 0.5 with no regard to the costs.")
    uncorrected_cost_per_record: float
    auc: float
    average_precision: float
    log_loss: float
    precision: float | None
    recall: float | None
    fit_seconds: float = Field(description="For every fold, the final model and the calibration.")
    score_microseconds: float = Field(description="For each record of a batch, in the model alone.")
    holds_training_rows: bool
    strategy_options: dict[str, Any]


# The result of a comparison's job.
class Comparison(BaseModel):
    id: str = Field(description="That of its job.")
    winner: str
    summary: str
    ranking: list[Standing] = Field(description="The cheapest first.")
    unranked: list[Unranked]
    positive: str
    prior: float = Field(description="The positive share that the rows were weighted to.")
    rows: int = Field(description="How many were held out, each once.")
    warnings: list[str]
    warning_details: list[Notice] = []


# Which of a comparison's strategies to train, and for which model.
class TrainingChoice(RequestModel):
    model: Name = Field(description="It gets a new version, which inherits no setting from earlier ones.")
    strategy: Text | None = Field(None, description="Any that was ranked. Default: the winner.")

"""The requests for rare cases and associations, and the rules of a version.

A class's docstring is its description in OpenAPI, so what is only for the code's readers is in comments.
"""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from breakeven.policy.setting_types import Costs, Prior
from breakeven_service.features.evaluation.schemas import LabelledRows
from breakeven_service.features.versions.schemas import Columns
from breakeven_service.http.schemas import Name, Number, RequestModel, Text

Integer = Annotated[int, Field(strict=True)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
BudgetSeconds = Annotated[Number, Field(gt=0, le=3600, description="Past it, the search answers with what it has.")]

_DEFAULT_BUDGET_SECONDS = 45.0


# Which rows to find rare cases in, and whose decisions count as catching one.
class RareCasesRequest(LabelledRows):
    policy: Name | None = Field(None, description="A policy on this version: what it flags counts as caught.")
    costs: Costs | None = Field(None, description="In place of a policy. Default: those that flag above the prior.")
    prior: Prior | None = Field(None, description="In place of a policy. Default: the version's.")
    features: Columns | None = Field(None, min_length=1, description="What rules may use. Default: the version's.")
    max_cases: Integer = Field(12, ge=1, le=50)
    seed: Integer = Field(0, ge=0, lt=2**31)
    budget_seconds: BudgetSeconds = _DEFAULT_BUDGET_SECONDS

    @model_validator(mode="after")
    def _check_policy_or_costs(self) -> Self:
        if self.policy is not None and (self.costs is not None or self.prior is not None):
            raise ValueError("Give a policy, or costs and a prior, not both")
        return self


# Where a dataset's items are, and which associations between them to report.
class AssociationsRequest(RequestModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{}]})

    columns: Columns | None = Field(None, min_length=1, description="Where items come from. Default: all.")
    ignore: Columns | None = Field(None, description="The columns to leave out.")
    item: Text | None = Field(None, description="For a table of order lines or lists: the column that names items.")
    basket: Text | None = Field(None, description="With `item`: rows with the same value here go together.")
    separator: Text | None = Field(None, min_length=1, description="With `item`: what parts the items in one cell.")
    min_rows: Integer = Field(5, ge=2, lt=2**31, description="No item's minimum support is lower than this.")
    relative_support: Fraction = Field(0.1, description="An item's minimum support is this share of its own.")
    min_supports: dict[Text, Fraction] = Field({}, description="By item: its minimum, as a share of all rows.")
    rare_below: Fraction = Field(0.2, description="Every rule has an item that is in at most this share of rows.")
    min_confidence: Fraction = 0.0
    min_lift: Number = Field(2.0, ge=1)
    max_items: Integer = Field(3, ge=2, le=4, description="The most items that are tested together.")
    values: dict[Text, Annotated[Number, Field(ge=0, le=1e15)]] = Field(
        {}, description="By item: what it is worth. Rules are then ranked by value."
    )
    size: Integer = Field(50, ge=1, le=1000, description="The most rules to list.")
    budget_seconds: BudgetSeconds = _DEFAULT_BUDGET_SECONDS

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        """Items come either from the columns of each row, or from the one column `item` of order lines or lists."""
        sources = [source for source in (self.columns, self.ignore, self.item) if source is not None]
        if len(sources) > 1:
            raise ValueError("Give only one of columns, ignore and item")
        has_item = self.item is not None
        groups_items = self.basket is not None or self.separator is not None
        if has_item != groups_items:
            raise ValueError("Give item together with basket, separator or both")
        return self


# One rule of a version, in the table's own names and units.
class ReadableRule(BaseModel):
    rule: str
    features: list[str]
    rows: int = Field(description="The training rows that it fires on.")
    positives: int
    precision: float = Field(description="Laplace-smoothed. It is from the rows that chose the rule, so it runs high.")


# All of a version's rules, in the shape of a list with one page.
class Rules(BaseModel):
    items: list[ReadableRule] = Field(description="The weightiest first. Empty unless a rule learner found some.")
    next: None = None

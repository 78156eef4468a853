"""The values that a policy's settings accept, with their bounds.

The name and the docstring of each model here are published in the OpenAPI document. Each union has a function that
picks its branch, so that a refusal speaks of that branch alone. A branch's tag is in angle brackets, which is how
`build_invalid_input` knows to leave it out of a pointer.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from breakeven._base.schemas import Number, RequestModel, Share, Text
from breakeven.tables.options import MAX_NAME_LENGTH
from breakeven.tables.spelling import as_text

MAX_ACTIONS = 20
MAX_SEGMENTS = 2000
MAX_WINDOW_HOURS = 90 * 24

_COST_SPELLINGS = (
    '{"ratio": 20}, {"threshold": 0.2}, {"false_positive": 1, "false_negative": 20} '
    'or {"actions": {ACTION: {CLASS: COST, ...}, ...}}'
)

# The cells of the two-action spelling that cost nothing unless they are given.
OPTIONAL_COST_CELLS = frozenset({"true_positive", "true_negative"})


def is_by_segment(prior: object) -> bool:
    """Whether a prior, as JSON, is given by segment. Any other object gives a share for each class."""
    return isinstance(prior, Mapping) and ("by" in prior or "values" in prior)


def _spell_label(value: object) -> object:
    """A number or a boolean stands for the label that a file would spell it as."""
    return as_text(value) if isinstance(value, int | float) else value


def _pick_cell_branch(value: object) -> str:
    return "<formula>" if isinstance(value, str) else "<number>"


def pick_number_or_by_class(value: object) -> str:
    """The tag of the branch that validates a value which is one number, or one for each class."""
    return "<by class>" if isinstance(value, dict) else "<number>"


def _pick_prior_branch(value: object) -> str:
    return "<by segment>" if isinstance(value, SegmentPrior) or is_by_segment(value) else "<overall>"


def _pick_id_field_branch(value: object) -> str:
    return "<several>" if isinstance(value, list) else "<one>"


ActionName = Annotated[str, Field(min_length=1, max_length=100)]
FieldName = Annotated[str, Field(pattern=r"\S", max_length=MAX_NAME_LENGTH)]
Label = Annotated[Text, BeforeValidator(_spell_label)]
Cost = Annotated[Number, Field(ge=-1e15, le=1e15)]

# A lower bound on a rate. Unlike a share, it may be 1.
RateFloor = Annotated[Number, Field(gt=0, le=1)]

# One cell of a cost matrix: a number, or a formula over a record's fields.
CostCell = Annotated[
    Annotated[Cost, Tag("<number>")] | Annotated[str, Tag("<formula>")],
    Discriminator(_pick_cell_branch),
]

# The positive class's share, or the shares of classes by label.
ClassPrior = Annotated[
    Annotated[Share, Tag("<number>")] | Annotated[dict[Text, Share], Tag("<by class>")],
    Discriminator(pick_number_or_by_class),
]

# The field that identifies a decision, or several that do so together.
IdField = Annotated[
    Annotated[FieldName, Tag("<one>")]
    | Annotated[list[FieldName], Field(min_length=1, max_length=3), Tag("<several>")],
    Discriminator(_pick_id_field_branch),
]

CostsByAction = Annotated[dict[ActionName, dict[Text, CostCell]], Field(min_length=2, max_length=MAX_ACTIONS)]


class Costs(RequestModel):
    """One of several spellings. Any cell may be a formula over a record's fields. A gain is a negative cost."""

    ratio: Annotated[Cost, Field(gt=0)] | None = Field(None, description="A miss costs this many false alarms.")
    threshold: Share | None = Field(None, description="The ratio that this cut implies.")
    false_positive: CostCell | None = None
    false_negative: CostCell | None = None
    true_positive: CostCell | None = Field(None, description="Default 0.")
    true_negative: CostCell | None = Field(None, description="Default 0.")
    actions: CostsByAction | None = Field(
        None, description="By action, then by true class. A tie goes to the action listed first."
    )

    @model_validator(mode="before")
    @classmethod
    def _require_object(cls, value: Any) -> Any:
        if isinstance(value, list):
            raise ValueError(
                f"A bare array is refused, because nobody agrees on its orientation. Write {_COST_SPELLINGS}"
            )
        if not isinstance(value, dict | Costs):
            raise ValueError(f"Write {_COST_SPELLINGS}")
        return value

    @model_validator(mode="after")
    def _require_one_spelling(self) -> Self:
        keys = set(self.model_dump(exclude_none=True))
        if keys in ({"ratio"}, {"threshold"}, {"actions"}):
            return self
        if keys - OPTIONAL_COST_CELLS == {"false_positive", "false_negative"}:
            return self
        raise ValueError(f"Write exactly one of {_COST_SPELLINGS}")


# A prior for each value of one field.
class SegmentPrior(RequestModel):
    by: Text = Field(description="A field of the records; it need not be a feature.")
    values: dict[Text, ClassPrior] = Field(min_length=1, max_length=MAX_SEGMENTS)
    default: ClassPrior | None = Field(None, description="For each other value. Default: the version's prior.")


Prior = Annotated[
    Annotated[ClassPrior, Tag("<overall>")] | Annotated[SegmentPrior, Tag("<by segment>")],
    Discriminator(_pick_prior_branch),
]


class Constraints(RequestModel):
    """Planned on held-out rows: none is a live counter."""

    max_rate: dict[ActionName, Share] | None = Field(None, description="By action.")
    min_recall: RateFloor | None = None
    min_precision: RateFloor | None = None
    max_false_positive_rate: Share | None = None


class AssumeOutcome(RequestModel):
    """Gives `label` to decisions with these actions that are older than the delay and have no report."""

    label: Label
    actions: list[ActionName] = Field(min_length=1)


class Explore(RequestModel):
    """A random `share` of one action takes another, so that its outcomes become known."""

    model_config = ConfigDict(serialize_by_alias=True)

    source: ActionName = Field(alias="from")
    to: ActionName
    share: Share


# Moves the prior to its estimate from the last `window_hours` of traffic, but never outside `min` and `max`.
class TrackPrior(RequestModel):
    window_hours: Annotated[Number, Field(gt=0, le=MAX_WINDOW_HOURS)] = 168
    min: Share
    max: Share

    @model_validator(mode="after")
    def _require_min_below_max(self) -> Self:
        if self.min >= self.max:
            raise ValueError("Make min less than max")
        return self

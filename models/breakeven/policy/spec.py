"""The one definition of a policy's settings.

The API's request and answer schemas, the stored settings and the estimator's checks are all built from `PolicySpec`
(see `breakeven.policy.schemas`). To add a setting, add a field here and its line in the two static types
`breakeven.shapes.PolicySettings` and `Revision`, which a test holds to this class.
"""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from breakeven._base.schemas import Name, Number
from breakeven.policy.setting_types import (
    ActionName,
    AssumeOutcome,
    Constraints,
    Costs,
    Explore,
    FieldName,
    IdField,
    Prior,
    TrackPrior,
)


@dataclass(frozen=True)
class Accepts:
    """What a caller may give for a setting: a pydantic type with its bounds, and the description that the API shows."""

    type: Any
    description: str | None = None


@dataclass(frozen=True, kw_only=True)
class PolicySpec:
    """Everything that a policy states, apart from which model version it is for.

    Each field reads `name: Annotated[JSON type, Accepts(...)] = default`. The JSON type is that of the value once it
    has been checked, as it is held here, stored and answered. Making a `PolicySpec` checks nothing: values from
    outside pass through `breakeven.policy.schemas` first. The order of the fields is that of the API's JSON.
    """

    # What each action costs on each true class.
    costs: Annotated[dict[str, Any], Accepts(Costs)]

    prior: Annotated[
        float | dict[str, Any] | None,
        Accepts(Prior, "The positive class's share here. Default: the version's."),
    ] = None

    cost_unit: Annotated[
        str | None,
        Accepts(Annotated[str, Field(max_length=40)], "Such as `EUR`, for display."),
    ] = None

    absent_is_missing: Annotated[
        bool,
        Accepts(StrictBool, "By default an absent feature is an error, and only null is a missing value."),
    ] = False

    cost_fields: Annotated[
        list[str] | None,
        Accepts(
            Annotated[list[FieldName], Field(max_length=100)],
            "Fields that formulas or segments read, and the training data lacks.",
        ),
    ] = None

    # Bounds on the rates of actions and of mistakes, which are met by putting a price on actions.
    constraints: Annotated[dict[str, Any] | None, Accepts(Constraints)] = None

    catches: Annotated[
        list[str] | None,
        Accepts(
            Annotated[list[ActionName], Field(min_length=1)],
            "The actions that count as flagging. Default: all but the first.",
        ),
    ] = None

    evidence_dataset: Annotated[
        str | None,
        Accepts(Name, "Labelled rows to solve constraints and segments on. Default: the version's held-out rows."),
    ] = None

    # The remaining settings concern the decision log and prior tracking, so only a server acts on them.

    id_field: Annotated[
        str | list[str] | None,
        Accepts(IdField, "What identifies one decision. Turns on the decision log."),
    ] = None

    keep_records: Annotated[bool, Accepts(StrictBool, "Store each record with its decision.")] = False

    # Whether a request fails, or is answered all the same, when its decisions cannot be stored.
    on_store_failure: Annotated[
        Literal["fail", "answer"],
        Accepts(Literal["fail", "answer"], "Default `fail`."),
    ] = "fail"

    outcome_delay_days: Annotated[
        float,
        Accepts(Annotated[Number, Field(ge=0, le=3650)], "How long labels take."),
    ] = 0.0

    assume_outcome: Annotated[dict[str, Any] | None, Accepts(AssumeOutcome)] = None

    explore: Annotated[dict[str, Any] | None, Accepts(Explore)] = None

    track_prior: Annotated[
        dict[str, float] | None,
        Accepts(TrackPrior, "Naming it also resumes tracking that was paused."),
    ] = None


SETTING_NAMES = frozenset(field.name for field in fields(PolicySpec))

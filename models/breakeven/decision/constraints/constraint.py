"""A bound on one rate, and the cells of the cost matrix that its price falls on.

Each constraint is about one set of actions, and a row is *inside* if its action is in that set.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven.decision.compiled_policy import CompiledPolicy

ConstraintKind = Literal["max_rate", "min_recall", "min_precision", "max_false_positive_rate"]

ROUNDING_SLACK = 1e-12  # by which a rate may miss its bound


class UnitPrice(NamedTuple):
    """What a price of 1 adds to the cost of an action that is inside, by the row's true class."""

    on_negative: float
    on_positive: float


@dataclass(frozen=True)
class Constraint:
    """A bound on one rate.

    `inside` (actions,) marks the capped `action` of a `max_rate`, and otherwise the actions that count as flagging.
    The price of a `min_precision` pushes the threshold towards its `aim`, or without one, towards the bound itself.
    """

    kind: ConstraintKind
    bound: float
    inside: Flags
    action: str | None = None
    aim: float | None = None

    @property
    def is_upper_bound(self) -> bool:
        return self.kind in ("max_rate", "max_false_positive_rate")

    def slack(self, rate: Floats | float) -> Floats | float:
        """How far a rate is on the allowed side of the bound. It is negative where the bound is missed."""
        return self.bound - rate if self.is_upper_bound else rate - self.bound

    def allows_constant(self, action: int, prior: float) -> bool:
        """Whether giving every record this action meets the bound. Flagging none meets any precision."""
        if not self.inside[action]:
            return self.kind != "min_recall"
        return bool(self.slack(self.rate(prior, 1 - prior, prior)) >= 0)

    def unit_price(self) -> UnitPrice:
        if self.kind == "max_rate":
            return UnitPrice(on_negative=1, on_positive=1)
        if self.kind == "min_recall":
            return UnitPrice(on_negative=0, on_positive=-1)
        if self.kind == "max_false_positive_rate":
            return UnitPrice(on_negative=1, on_positive=0)
        aim = self.bound if self.aim is None else self.aim
        return UnitPrice(on_negative=aim, on_positive=aim - 1)

    def rate(self, positives: Floats | float, negatives: Floats | float, prior: float) -> Floats | float:
        """The rate that it bounds, from the shares of all rows that are inside and positive, or inside and negative."""
        if self.kind == "max_rate":
            return positives + negatives
        if self.kind == "min_recall":
            return positives / prior
        if self.kind == "max_false_positive_rate":
            return negatives / (1 - prior)
        return positives / (positives + negatives + 1e-300)  # which is 0 when no row is inside

    def price_matrix(self, price: float, classes: int) -> Floats:
        """What this price adds to each cell of the cost matrix, as (actions, classes)."""
        unit_price = self.unit_price()
        by_class = [unit_price.on_negative] * (classes - 1) + [unit_price.on_positive]
        return price * np.outer(self.inside, by_class)  # the mask zeroes the actions that are outside


def build_constraints(bounds: Mapping[Any, Any], policy: CompiledPolicy) -> list[Constraint]:
    """The API's `constraints`, caps first. A cap counts its one action, and every other kind the actions that flag."""
    actions = np.array(policy.costs.actions)
    constraints = []
    for action, bound in bounds.get("max_rate", {}).items():
        constraints.append(Constraint("max_rate", bound, actions == action, action))
    is_catch = np.array(policy.catch_mask())
    for kind, bound in bounds.items():
        if kind != "max_rate":
            constraints.append(Constraint(kind, bound, is_catch))
    return constraints


def find_baseline_actions(constraints: Sequence[Constraint], policy: CompiledPolicy) -> tuple[str, ...] | None:
    """The constant actions that savings may be measured against, or None for all.

    They are those that meet every constraint. Where none does, they are those that meet the upper bounds.
    """
    upper_bounds = [constraint for constraint in constraints if constraint.is_upper_bound]
    for kept in (constraints, upper_bounds):
        allowed = tuple(
            action
            for index, action in enumerate(policy.costs.actions)
            if all(constraint.allows_constant(index, policy.priors[-1]) for constraint in kept)
        )
        if allowed:
            return None if allowed == policy.costs.actions else allowed
    return None

"""Plans a policy's constraints, so that they hold on new records and not only on the labelled rows.

A constraint is *supported* if the far end of its rate's 95% interval misses the bound by no more than a tolerance.
With enough rows a rate that just meets the bound is. With fewer, the rate is planned further inside the bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np

from breakeven.decision.chooser import Chooser
from breakeven.decision.constraints.constraint import Constraint, ConstraintKind
from breakeven.decision.constraints.prices import MIN_FLAGGED_ROWS, PricedConstraint, PriceSolver
from breakeven.evaluation.decisions import estimate_action_rates, estimate_flagging_rate
from breakeven.evaluation.estimates import Estimate, estimate_precision
from breakeven.evaluation.sample import DecidedSample

# The tolerance is the less of these two.
_TOLERATED_SHARE_OF_BOUND = 0.2
_MAX_TOLERANCE = 0.05

_MAX_TIGHTENINGS = 10
_STEP_GROWTH = 1.2  # A precision's interval widens as its cut rises, so equal steps could fall short for ever.

_METRIC_OF_CONSTRAINT = {
    "min_recall": "recall",
    "min_precision": "precision",
    "max_false_positive_rate": "false_positive_rate",
}


# How one constraint came out on the labelled rows. `expected` is the rate that it bounds.
@dataclass(frozen=True, kw_only=True)
class ConstraintResult:
    """`price` is in cost units, and 0 where the constraint does not bind. The interval is at 95%.

    `expected` is null for a precision where no row is flagged.
    """

    constraint: ConstraintKind
    action: str | None
    bound: float
    price: float
    expected: float | None
    low: float
    high: float


class Outcome(NamedTuple):
    """A constraint as it was stated, the `target` that was solved for in place of its bound, and what came of it.

    `shortfall` is how far the rate's interval reaches beyond the tolerance, and 0 for a supported constraint.
    """

    constraint: Constraint
    target: float
    price: float
    rate: Estimate | None
    shortfall: float

    def to_result(self) -> ConstraintResult:
        expected, low, high = self.rate or (None, 0.0, 1.0)
        return ConstraintResult(
            constraint=self.constraint.kind,
            action=self.constraint.action,
            bound=self.constraint.bound,
            price=self.price,
            expected=expected,
            low=low,
            high=high,
        )


class Plan(NamedTuple):
    """The labelled rows as they are decided with the constraints' prices, and how each constraint came out."""

    decided: DecidedSample
    outcomes: list[Outcome]

    @property
    def is_supported(self) -> bool:
        return not any(outcome.shortfall for outcome in self.outcomes)


def tolerance_of(constraint: Constraint) -> float:
    """By how much the far end of a rate's interval may miss the bound."""
    return min(_TOLERATED_SHARE_OF_BOUND * constraint.bound, _MAX_TOLERANCE)


class Planner:
    """Prices constraints on the rows of `decided`, whose chooser has no prices yet."""

    def __init__(self, decided: DecidedSample) -> None:
        self.decided = decided
        self.solver = PriceSolver(
            decided.expected_costs, decided.positive_probabilities, decided.is_positive, decided.weights
        )

    def plan(self, constraints: Sequence[Constraint]) -> Plan | None:
        """The plan nearest to the bounds in which every constraint is supported, or None if there is none."""
        targets = [constraint.bound for constraint in constraints]
        for attempt in range(_MAX_TIGHTENINGS):
            plan = self.plan_for(constraints, targets)
            if plan is None or plan.is_supported:
                return plan
            tighter = [_tighten(outcome, _STEP_GROWTH**attempt) for outcome in plan.outcomes]
            if tighter == targets:
                break
            targets = tighter
        return None

    def plan_for(self, constraints: Sequence[Constraint], targets: Sequence[float]) -> Plan | None:
        """The plan in which the rows just meet `targets`, supported or not. None if they cannot."""
        solution = self.solver.solve(
            [replace(constraint, bound=target) for constraint, target in zip(constraints, targets, strict=True)]
        )
        if solution is None:
            return None
        decided = self._decide_with_prices(solution)
        outcomes = []
        for constraint, (solved, price) in zip(constraints, solution, strict=True):
            rate = estimate_bounded_rate(constraint, decided)
            shortfall = _measure_shortfall(constraint, rate)
            is_free_precision = constraint.kind == "min_precision" and price == 0
            if shortfall and is_free_precision and _does_lower_cut_support(constraint, decided):
                shortfall = 0.0
            outcomes.append(Outcome(constraint, solved.bound, price, rate, shortfall))
        return Plan(decided, outcomes)

    def try_perfect_scores(self, floor: Constraint) -> Outcome:
        """How a floor on precision would come out if every positive were flagged, and no negative."""
        decided = self.decided
        rate = estimate_precision(decided.is_positive, decided.weights, decided.is_positive, decided.clusters)
        return Outcome(floor, floor.bound, 0.0, rate, _measure_shortfall(floor, rate))

    def _decide_with_prices(self, solution: Sequence[PricedConstraint]) -> DecidedSample:
        policy = self.decided.chooser.compiled_policy
        matrix = np.zeros_like(self.decided.chooser.prices)
        for constraint, price in solution:
            matrix += constraint.price_matrix(price, len(policy.classes))
        prices = tuple(tuple(row) for row in matrix.tolist())
        return self.decided.with_prices(Chooser(msgspec.structs.replace(policy, prices=prices)))


def estimate_bounded_rate(constraint: Constraint, decided: DecidedSample) -> Estimate | None:
    """The rate that a constraint bounds. None for a precision where no row is flagged."""
    if constraint.kind == "max_rate":
        is_inside = constraint.inside[decided.actions]
        _, rate = estimate_action_rates(decided, is_inside.astype(np.int64), 2)
        return rate
    return estimate_flagging_rate(decided, decided.actions, _METRIC_OF_CONSTRAINT[constraint.kind])


def _measure_shortfall(constraint: Constraint, rate: Estimate | None) -> float:
    low, high = (0.0, 1.0) if rate is None else rate.interval
    far_end = high if constraint.is_upper_bound else low
    return max(-float(constraint.slack(far_end)) - tolerance_of(constraint), 0.0)


def _tighten(outcome: Outcome, growth: float) -> float:
    """The next target, which moves the rate by about as much as its interval fell short."""
    if not outcome.shortfall or outcome.rate is None:
        return outcome.target
    if outcome.constraint.is_upper_bound:
        # An interval's upper end falls faster than a small rate does, so a whole step would go too far.
        pace = (outcome.rate.value + outcome.rate.high) / (2 * outcome.rate.high)
        return max(outcome.rate.value - growth * pace * outcome.shortfall, 0.0)
    return min(outcome.rate.value + growth * outcome.shortfall, 1.0)


def _does_lower_cut_support(floor: Constraint, decided: DecidedSample) -> bool:
    """Whether more rows, which are less likely to be positive than those flagged, support this floor on precision.

    Then it holds for the flagged ones too, however few they are.
    """
    probabilities = decided.positive_probabilities
    weights = decided.weights
    is_flagged = decided.is_flagged(decided.actions)
    flagged_probability = np.average(probabilities, weights=weights * is_flagged) if is_flagged.any() else 1.0
    highest_first = np.sort(probabilities)[::-1]
    count = MIN_FLAGGED_ROWS
    while count < len(highest_first):
        is_top = probabilities >= highest_first[count - 1]
        count *= 2
        if np.average(probabilities, weights=weights * is_top) > flagged_probability:
            continue
        precision = estimate_precision(decided.is_positive, weights, is_top, decided.clusters)
        if precision is None or precision.value < floor.bound:
            return False
        if not _measure_shortfall(floor, precision):
            return True
    return False

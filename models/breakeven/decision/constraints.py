"""Meets limits on rates by adding prices to cells of the cost matrix, so that deciding stays one arg-min.

A price is a Lagrange multiplier. Each constraint is about one set of actions, and a row is *inside* if its action is in
that set. As the constraint's price rises, each row enters or leaves the set once, so sorting the rows by the price at
which they do gives the least price that meets it. Several constraints take turns, as in coordinate descent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven.errors import Fault, InvalidInput, clip, pointer, quote

ConstraintKind = Literal["max_rate", "min_recall", "min_precision", "max_false_positive_rate"]

MIN_FLAGGED_ROWS = 20  # the precision of fewer says nothing

# The search for all prices together.
_MAX_ROUNDS = 40
_MARGIN_PER_ROUND = 2e-4  # a margin that grows keeps two tight constraints from passing one row back and forth
_SETTLED_TOLERANCE = 5e-3  # prices have settled once a round changes none by more than this share
_MAX_PRICE_TO_COST = 1e9  # prices beyond this many times the largest cost are running away
_AIM_RANKS = (1000, 200, 50, MIN_FLAGGED_ROWS)  # the rows, from the top, whose probabilities are tried as aims

# The search for one price.
_ROUNDING_SLACK = 1e-12  # by which a rate may miss its bound
_MIN_SLOPE = 1e-100  # a row with less would need a price that could overflow
_TIE_TOLERANCE = 1e-9  # rows whose switching prices are this near, relatively, move together
_LEAST_OVERSHOOT = 1e-6  # as a share of the largest cost: how far a price can go beyond the last row's

# The search for the best attainable bounds, when the constraints cannot be met.
_BISECTIONS = 12
_BOUND_DECIMALS = 4
_MAX_ALTERNATIVES = 2


class UnitPrice(NamedTuple):
    """What a price of 1 adds to the cost of an action that is inside, by the row's true class."""

    on_negative: float
    on_positive: float


class _InsideTotals(NamedTuple):
    """The rows that are inside: the weight of their positives and of their negatives, and their number.

    Each is one number, or an array with a number for each of several prices.
    """

    positives: Floats | float
    negatives: Floats | float
    rows: Floats | float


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


class PricedConstraint(NamedTuple):
    """A constraint, with the aim that was used, and the price that meets it."""

    constraint: Constraint
    price: float


class _Relaxation(NamedTuple):
    """The best bound that a constraint can reach, either alone or with the other constraints kept."""

    constraint: Constraint
    attainable: float
    keeps_others: bool


class PriceSolver:
    """Finds prices that meet constraints on held-out rows.

    `expected_costs` (actions, rows) include no prices. `probabilities` are the positive class's, and `weights` add up
    to 1.
    """

    def __init__(self, expected_costs: Floats, probabilities: Floats, is_positive: Flags, weights: Floats) -> None:
        self._expected_costs = expected_costs
        self._probabilities = probabilities
        self._weights = weights
        self._positive_weights = np.where(is_positive, weights, 0.0)
        self._negative_weights = np.where(is_positive, 0.0, weights)
        self._prior = float(self._positive_weights.sum())

    def solve(self, constraints: Sequence[Constraint]) -> list[PricedConstraint]:
        """Each constraint with its price. If they cannot be met, the error gives the best attainable bounds."""
        solution = self._try_to_solve(constraints)
        if solution is None:
            raise _unattainable_error(self._find_relaxations(constraints))
        return solution

    def _try_to_solve(self, constraints: Sequence[Constraint]) -> list[PricedConstraint] | None:
        for aim in self._aims_to_try(constraints):
            aimed = [replace(constraint, aim=aim) for constraint in constraints]
            prices = self._find_prices(aimed)
            if prices is not None:
                return [
                    PricedConstraint(constraint, float(price)) for constraint, price in zip(aimed, prices, strict=True)
                ]
        return None

    def _aims_to_try(self, constraints: Sequence[Constraint]) -> list[float | None]:
        """No aim at first, and then for a precision ever higher ones.

        A precision's price cannot push the threshold beyond its aim. The bound itself is too low an aim where the top
        probabilities run high.
        """
        aims: list[float | None] = [None]
        if any(constraint.kind == "min_precision" for constraint in constraints):
            highest_first = np.sort(self._probabilities)[::-1]
            aims += [float(highest_first[rank]) for rank in _AIM_RANKS if rank < len(highest_first)]
            aims.append(1.0)
        return aims

    def _find_prices(self, constraints: Sequence[Constraint]) -> Floats | None:
        """The cheapest prices that met every constraint in any round, or None if none did."""
        slopes = [self._slopes_of(constraint) for constraint in constraints]
        prices = np.zeros(len(constraints))
        best_prices = None
        best_cost = math.inf
        momentum = 0.0
        for round_number in range(_MAX_ROUNDS):
            previous_prices = prices
            prices = self._reprice_in_turn(constraints, slopes, previous_prices, _MARGIN_PER_ROUND * round_number)

            actions = self._priced_costs(constraints, slopes, prices).argmin(axis=0)
            are_met = all(
                self._is_met(constraint, self._totals_of(constraint.inside[actions])) for constraint in constraints
            )
            if are_met:
                cost = self._weights @ np.choose(actions, self._expected_costs)
                if cost < best_cost:
                    best_prices = prices
                    best_cost = cost

            have_settled = np.allclose(prices, previous_prices, rtol=_SETTLED_TOLERANCE, atol=0)
            can_interact = np.count_nonzero(prices) > 1
            is_finished = (are_met and have_settled) if can_interact else (are_met or have_settled)
            if is_finished:
                break

            # Constraints that pull against each other creep upwards in turns, so each such round leaps further.
            is_creeping = best_prices is None and round_number > 0 and (prices >= previous_prices).all()
            momentum = 2 * momentum + 0.5 if is_creeping else 0.0
            prices = prices + momentum * (prices - previous_prices)
            if prices.max() > _MAX_PRICE_TO_COST * np.abs(self._expected_costs).max():
                break
        return best_prices

    def _slopes_of(self, constraint: Constraint) -> Floats:
        """For each row: what a price of 1 adds to the expected cost of an action that is inside."""
        on_negative, on_positive = constraint.unit_price()
        return on_negative + (on_positive - on_negative) * self._probabilities

    def _reprice_in_turn(
        self, constraints: Sequence[Constraint], slopes: list[Floats], previous_prices: Floats, margin: float
    ) -> Floats:
        """One round: gives each constraint its least price, given the others'. One that has none keeps its last."""
        prices = previous_prices.copy()
        for index, constraint in enumerate(constraints):
            prices[index] = 0
            costs = self._priced_costs(constraints, slopes, prices)
            price = self._find_least_price(constraint, costs, slopes[index], margin)
            prices[index] = previous_prices[index] if price is None else price
        return prices

    def _priced_costs(self, constraints: Sequence[Constraint], slopes: list[Floats], prices: Floats) -> Floats:
        """The expected costs (actions, rows), with these prices added."""
        costs = self._expected_costs.copy()
        for constraint, row_slopes, price in zip(constraints, slopes, prices, strict=True):
            if price > 0:
                for action in np.flatnonzero(constraint.inside):
                    costs[action] += price * row_slopes
        return costs

    def _totals_of(self, is_inside: Flags) -> _InsideTotals:
        return _InsideTotals(
            positives=self._positive_weights[is_inside].sum(),
            negatives=self._negative_weights[is_inside].sum(),
            rows=float(np.count_nonzero(is_inside)),
        )

    def _is_met(self, constraint: Constraint, totals: _InsideTotals, margin: float = 0.0) -> Flags:
        """Whether a constraint holds with a margin to spare, which is a share of the bound's distance from 0 or 1."""
        rate = constraint.rate(totals.positives, totals.negatives, self._prior)
        slack = constraint.bound - rate if constraint.is_upper_bound else rate - constraint.bound
        needed_slack = margin * min(constraint.bound, 1 - constraint.bound) - _ROUNDING_SLACK
        is_met = slack >= needed_slack
        if constraint.kind == "min_precision":
            is_met &= totals.rows >= MIN_FLAGGED_ROWS
        return np.asarray(is_met)

    def _find_least_price(self, constraint: Constraint, costs: Floats, slopes: Floats, margin: float) -> float | None:
        """The least price that meets one constraint, or None if none does. `costs` include the others' prices."""
        saving_if_inside = costs[~constraint.inside].min(axis=0) - costs[constraint.inside].min(axis=0)
        ties_go_inside = constraint.inside[0]  # because a tie goes to the earlier action
        is_inside = saving_if_inside >= 0 if ties_go_inside else saving_if_inside > 0
        totals = self._totals_of(is_inside)
        if self._is_met(constraint, totals):
            return 0.0

        # A rising price drives out the rows that it charges, and draws in those that it pays.
        switching_rows = np.flatnonzero(np.where(is_inside, slopes > _MIN_SLOPE, slopes < -_MIN_SLOPE))
        switching_prices = saving_if_inside[switching_rows] / slopes[switching_rows]
        order = np.argsort(switching_prices)
        switching_rows = switching_rows[order]
        switching_prices = switching_prices[order]
        if len(switching_rows) == 0:
            return None

        signs = np.where(is_inside[switching_rows], -1.0, 1.0)
        totals_after_switch = _InsideTotals(
            positives=totals.positives + np.cumsum(signs * self._positive_weights[switching_rows]),
            negatives=totals.negatives + np.cumsum(signs * self._negative_weights[switching_rows]),
            rows=totals.rows + np.cumsum(signs),
        )

        # The price goes halfway between the first switch that meets the constraint and the next one.
        beyond_last_price = 2 * switching_prices[-1] + _LEAST_OVERSHOOT * np.abs(costs).max()
        next_prices = np.append(switching_prices[1:], beyond_last_price)
        has_gap_after = next_prices > switching_prices * (1 + _TIE_TOLERANCE)
        candidates = np.flatnonzero(has_gap_after & self._is_met(constraint, totals_after_switch, margin))
        if len(candidates) == 0:
            return None
        first = candidates[0]
        return float(switching_prices[first] + next_prices[first]) / 2

    def _find_relaxations(self, constraints: Sequence[Constraint]) -> list[_Relaxation]:
        """For constraints that cannot be met: those that could give way alone, or else those that fail even alone."""
        relaxations = []
        for index in reversed(range(len(constraints))):
            others = [*constraints[:index], *constraints[index + 1 :]]
            if self._try_to_solve(others) is not None:
                relaxations.append(self._relax(constraints[index], others))
            if len(relaxations) == _MAX_ALTERNATIVES:
                break
        if relaxations:
            return relaxations
        return [self._relax(constraint, []) for constraint in constraints if self._try_to_solve([constraint]) is None]

    def _relax(self, constraint: Constraint, others: Sequence[Constraint]) -> _Relaxation:
        """Bisects for the tightest bound that can be met along with the `others`."""
        attainable = 1.0 if constraint.is_upper_bound else 0.0
        unattainable = constraint.bound
        for _ in range(_BISECTIONS):
            trial = round((attainable + unattainable) / 2, _BOUND_DECIMALS)
            if self._try_to_solve([*others, replace(constraint, bound=trial)]) is None:
                unattainable = trial
            else:
                attainable = trial
        return _Relaxation(constraint, attainable, keeps_others=len(others) > 0)


def _unattainable_error(relaxations: Sequence[_Relaxation]) -> InvalidInput:
    faults = [_fault_of(relaxation) for relaxation in relaxations]
    if not faults:
        faults = [Fault("/constraints", "More than one of the constraints must give way.")]
    alternatives = [
        {
            "constraint": constraint.kind,
            "action": None if constraint.action is None else clip(constraint.action),
            "bound": float(constraint.bound),
            "attainable": float(attainable),
        }
        for constraint, attainable, _ in relaxations
    ]
    return InvalidInput(
        "constraints_unattainable",
        "The constraints cannot be met on the held-out rows.",
        remedy=" Or: ".join(fault.detail for fault in faults),
        parts={"alternatives": alternatives},
        faults=faults,
    )


def _fault_of(relaxation: _Relaxation) -> Fault:
    constraint = relaxation.constraint
    name: str = constraint.kind
    at = pointer("constraints", constraint.kind)
    if constraint.action:
        name += f" of {quote(constraint.action)}"
        at += pointer(constraint.action)
    proviso = " with the others kept" if relaxation.keeps_others else ""
    return Fault(at, f"{name} is {constraint.bound:g}, and the best attainable{proviso} is {relaxation.attainable:g}.")

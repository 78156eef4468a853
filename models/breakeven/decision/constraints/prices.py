"""Finds the prices at which labelled rows meet some constraints.

A price is a Lagrange multiplier. As a constraint's price rises, each row enters or leaves its set of actions once, so
sorting the rows by the price at which they do gives the least price that meets it. Several constraints take turns, as
in coordinate descent. All caps share one turn.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven.decision.constraints.auction import find_cap_prices
from breakeven.decision.constraints.constraint import ROUNDING_SLACK, Constraint

MIN_FLAGGED_ROWS = 20  # the precision of fewer says nothing

# The search for all prices together.
_MAX_ROUNDS = 40
_MIN_ROUNDS = 8
_MAX_WORK = 1_000  # which ends the rounds sooner where there are many caps
_MARGIN_PER_ROUND = 2e-4  # a margin that grows keeps two tight constraints from passing one row back and forth
_SETTLED_TOLERANCE = 5e-3  # prices have settled once a round changes none by more than this share
_MAX_PRICE_TO_COST = 1e9  # prices beyond this many times the largest cost are running away
_AIM_RANKS = (1000, 200, 50, MIN_FLAGGED_ROWS)  # the rows, from the top, whose probabilities are tried as aims

# The search for one price.
_MIN_SLOPE = 1e-100  # a row with less would need a price that could overflow
_TIE_TOLERANCE = 1e-9  # rows whose switching prices are this near, relatively, move together
_LEAST_OVERSHOOT = 1e-6  # as a share of the largest cost: how far a price can go beyond the last row's


class _InsideTotals(NamedTuple):
    """The rows that are inside: the weight of their positives and of their negatives, and their number.

    Each is one number, or an array with a number for each of several prices.
    """

    positives: Floats | float
    negatives: Floats | float
    rows: Floats | float


class _Auctioned(NamedTuple):
    costs: Floats
    bounds: Floats
    prices: Floats | None


class PricedConstraint(NamedTuple):
    """A constraint, with the aim that was used, and the price that meets it."""

    constraint: Constraint
    price: float


class PriceSolver:
    """Finds prices that meet constraints on held-out rows.

    `expected_costs` (actions, rows) include no prices. `probabilities` are the positive class's, and `weights` add up
    to 1. `work` grows as the time spent on auctions does, and lets a long search stop at one point on any machine.
    """

    def __init__(self, expected_costs: Floats, probabilities: Floats, is_positive: Flags, weights: Floats) -> None:
        self._expected_costs = expected_costs
        self._probabilities = probabilities
        self._weights = weights
        self._positive_weights = np.where(is_positive, weights, 0.0)
        self._negative_weights = np.where(is_positive, 0.0, weights)
        self._prior = float(self._positive_weights.sum())
        self._last_auction: _Auctioned | None = None
        self.work = 0

    def solve(self, constraints: Sequence[Constraint]) -> list[PricedConstraint] | None:
        """Each constraint with its price, or None if they cannot be met."""
        if self._do_caps_forbid_recall(constraints):
            return None
        for aim in self._aims_to_try(constraints):
            aimed = [replace(constraint, aim=aim) for constraint in constraints]
            prices = self._find_prices(aimed)
            if prices is not None:
                return [
                    PricedConstraint(constraint, float(price)) for constraint, price in zip(aimed, prices, strict=True)
                ]
        return None

    def _do_caps_forbid_recall(self, constraints: Sequence[Constraint]) -> bool:
        """A quick test: whether even the likeliest rows that the caps leave room for have too few of the positives."""
        floor = next((each for each in constraints if each.kind == "min_recall"), None)
        caps = [each for each in constraints if each.kind == "max_rate"]
        if floor is None or not caps:
            return False
        bounds = np.min([np.where(cap.inside, cap.bound, 1.0) for cap in caps], axis=0)
        room = bounds[floor.inside].sum()
        if room >= 1:
            return False
        highest_first = np.argsort(-self._probabilities)
        count = np.cumsum(self._weights[highest_first]).searchsorted(room) + 1
        return bool(self._positive_weights[highest_first[:count]].sum() / self._prior < floor.bound - ROUNDING_SLACK)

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
        turns = _group_in_turns(constraints)
        prices = np.zeros(len(constraints))
        best_prices = None
        best_cost = math.inf
        momentum = 0.0
        last_work = self.work + _MAX_WORK
        for round_number in range(_MAX_ROUNDS):
            previous_prices = prices
            prices = self._reprice_in_turn(constraints, slopes, previous_prices, _MARGIN_PER_ROUND * round_number)

            actions = self._priced_costs(constraints, slopes, prices).argmin(axis=0)
            are_met = all(
                self._is_met(constraint, self._totals_of(constraint.inside[actions]), is_priced=price > 0)
                for constraint, price in zip(constraints, prices.tolist(), strict=True)
            )
            if are_met:
                cost = self._weights @ np.choose(actions, self._expected_costs)
                if cost < best_cost:
                    best_prices = prices
                    best_cost = cost

            have_settled = np.allclose(prices, previous_prices, rtol=_SETTLED_TOLERANCE, atol=0)
            can_interact = sum(prices[turn].any() for turn in turns) > 1
            is_finished = (are_met and have_settled) if can_interact else (are_met or have_settled)
            if is_finished or (self.work > last_work and round_number >= _MIN_ROUNDS):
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
        for turn in _group_in_turns(constraints):
            prices[turn] = 0
            costs = self._priced_costs(constraints, slopes, prices)
            found: Floats | float | None
            if len(turn) > 1:
                found = self._find_cap_prices([constraints[index] for index in turn], costs, margin)
            else:
                found = self._find_least_price(constraints[turn[0]], costs, slopes[turn[0]], margin)
            prices[turn] = previous_prices[turn] if found is None else found
        return prices

    def _find_cap_prices(self, caps: Sequence[Constraint], costs: Floats, margin: float) -> Floats | None:
        """The price of each of several caps, or None. `costs` include the other constraints' prices."""
        actions = [int(cap.inside.argmax()) for cap in caps]
        bounds = np.full(len(costs), np.inf)
        bounds[actions] = [cap.bound - _spare(cap, margin) for cap in caps]
        last = self._last_auction  # Every search starts with the same one.
        if last is None or not (np.array_equal(last.bounds, bounds) and np.array_equal(last.costs, costs)):
            last = self._last_auction = _Auctioned(costs, bounds, find_cap_prices(costs, self._weights, bounds))
            self.work += len(caps) ** 2
        return None if last.prices is None else last.prices[actions]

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

    def _is_met(self, constraint: Constraint, totals: _InsideTotals, *, is_priced: bool, margin: float = 0.0) -> Flags:
        """Whether a constraint holds with a margin to spare.

        A precision holds where the costs flag no row, but no price may reach it by flagging next to none.
        """
        rate = constraint.rate(totals.positives, totals.negatives, self._prior)
        is_met = constraint.slack(rate) >= _spare(constraint, margin) - ROUNDING_SLACK
        if constraint.kind == "min_precision":
            is_met = is_met & (totals.rows >= MIN_FLAGGED_ROWS) if is_priced else is_met | (totals.rows == 0)
        return np.asarray(is_met)

    def _find_least_price(self, constraint: Constraint, costs: Floats, slopes: Floats, margin: float) -> float | None:
        """The least price that meets one constraint, or None if none does. `costs` include the others' prices."""
        saving_if_inside = costs[~constraint.inside].min(axis=0) - costs[constraint.inside].min(axis=0)
        ties_go_inside = constraint.inside[0]  # because a tie goes to the earlier action
        is_inside = saving_if_inside >= 0 if ties_go_inside else saving_if_inside > 0
        totals = self._totals_of(is_inside)
        if self._is_met(constraint, totals, is_priced=False):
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
        is_candidate = has_gap_after & self._is_met(constraint, totals_after_switch, is_priced=True, margin=margin)
        if constraint.kind == "min_precision" and (signs > 0).all():
            return None  # This price would only lower the cut, where a better precision can be nothing but luck.
        candidates = np.flatnonzero(is_candidate)
        if len(candidates) == 0:
            return None
        first = candidates[0]
        return float(switching_prices[first] + next_prices[first]) / 2


def _group_in_turns(constraints: Sequence[Constraint]) -> list[list[int]]:
    """The indices of the constraints that are priced together: all caps, and then each other one alone."""
    caps = [index for index, constraint in enumerate(constraints) if constraint.kind == "max_rate"]
    others = [[index] for index in range(len(constraints)) if index not in caps]
    return [caps, *others] if caps else others


def _spare(constraint: Constraint, margin: float) -> float:
    """The slack that a margin asks for, which is a share of the bound's distance from 0 or 1."""
    return margin * min(constraint.bound, 1 - constraint.bound)

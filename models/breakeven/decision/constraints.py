"""Limits on rates, met by prices on cells of the cost matrix, so that scoring stays one arg-min.

Each constraint is about one set of actions. As its price rises, each row enters or leaves that set once, so
sorting rows by that point gives the least price that meets it. Several constraints take turns.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven.errors import Fault, InvalidInput, pointer, quote

Kind = Literal["max_rate", "min_recall", "min_precision", "max_false_positive_rate"]

MIN_FLAGGED_ROWS = 20  # the precision of fewer says nothing
_ROUNDS = 40
_HALVINGS = 12
_AIM_RANKS = (1000, 200, 50, MIN_FLAGGED_ROWS)

N = TypeVar("N", float, Floats)


@dataclass(frozen=True)
class Constraint:
    """`inside` marks the capped `action`, or else the actions that count as flagging."""

    kind: Kind
    bound: float
    inside: Flags
    action: str | None = None
    aim: float | None = None  # for a precision: the cut that its price pushes towards, if not the bound itself

    @property
    def is_cap(self) -> bool:
        return self.kind.startswith("max")

    def unit_price(self) -> tuple[float, float]:
        """What a price of 1 adds to an action inside: on a negative, and on a positive."""
        if self.kind == "min_precision":
            return (self.aim or self.bound), (self.aim or self.bound) - 1
        return {"max_rate": (1, 1), "min_recall": (0, -1), "max_false_positive_rate": (1, 0)}[self.kind]

    def value(self, positives: N, negatives: N, prior: float) -> N:
        """From the shares of all rows that are inside and positive, and inside and negative."""
        if self.kind == "max_rate":
            return positives + negatives
        if self.kind == "min_precision":
            return positives / (positives + negatives + 1e-300)
        return positives / prior if self.kind == "min_recall" else negatives / (1 - prior)

    def cells(self, price: float, classes: int) -> Floats:
        on_negative, on_positive = self.unit_price()
        return price * np.outer(self.inside, [*[on_negative] * (classes - 1), on_positive])


class Solver:
    """`expected` (actions, rows) are unpriced expected costs, `p` is the positive class's, and `weights` add to 1."""

    def __init__(self, expected: Floats, p: Floats, is_positive: Flags, weights: Floats) -> None:
        self._expected, self._p, self._weights = expected, p, weights
        self._positive, self._negative = weights * is_positive, weights * ~is_positive
        self._prior = float(self._positive.sum())

    def solve(self, constraints: Sequence[Constraint]) -> list[tuple[Constraint, float]]:
        """Each constraint with its price. If they cannot be met, the error gives the best attainable bounds."""
        if (solution := self._attempt(constraints)) is not None:
            return solution
        faults: list[Fault] = []
        for place in reversed(range(len(constraints))):
            others = [*constraints[:place], *constraints[place + 1 :]]
            if len(faults) < 2 and self._attempt(others) is not None:
                faults.append(self._fault(constraints[place], others))
        faults = faults or [self._fault(each, []) for each in constraints if self._attempt([each]) is None]
        faults = faults or [Fault("/constraints", "More than one of the constraints must give way.")]
        detail = "The constraints cannot be met on the held-out rows. " + " Or: ".join(each.detail for each in faults)
        raise InvalidInput("constraints_unattainable", detail, faults=faults)

    def _attempt(self, constraints: Sequence[Constraint]) -> list[tuple[Constraint, float]] | None:
        """A precision's price cannot push the cut above its bound, which is too low where top scores run high."""
        aims: list[float | None] = [None]
        if any(each.kind == "min_precision" for each in constraints):
            top = np.sort(self._p)[::-1]
            aims += [*top[[rank for rank in _AIM_RANKS if rank < len(top)]].tolist(), 1.0]
        for aim in aims:
            aimed = [replace(each, aim=aim) for each in constraints]
            if (prices := self._prices(aimed)) is not None:
                return list(zip(aimed, prices.tolist(), strict=True))
        return None

    def _prices(self, constraints: Sequence[Constraint]) -> Floats | None:
        slopes = [
            negative + (positive - negative) * self._p for negative, positive in map(Constraint.unit_price, constraints)
        ]
        prices, best, least, stride = np.zeros(len(constraints)), None, math.inf, 0.0
        for number in range(_ROUNDS):
            before = prices.copy()
            for place, constraint in enumerate(constraints):
                prices[place] = 0
                priced = self._priced(constraints, slopes, prices)
                # A margin that grows keeps two tight constraints from passing one row back and forth.
                price = self._least_price(constraint, priced, slopes[place], margin=2e-4 * number)
                prices[place] = before[place] if price is None else price
            actions = self._priced(constraints, slopes, prices).argmin(axis=0)
            is_met = all(self._holds(each, *self._totals(each.inside[actions])) for each in constraints)
            if is_met and (cost := self._weights @ np.choose(actions, self._expected)) < least:
                best, least = prices.copy(), cost
            is_settled = np.allclose(prices, before, rtol=5e-3, atol=0)
            if (np.count_nonzero(prices) < 2 and (is_met or is_settled)) or (is_met and is_settled):
                break
            # Constraints that pull against each other creep upwards in turns, so lengthen that stride.
            stride = 2 * stride + 0.5 if best is None and number and (prices >= before).all() else 0.0
            prices += stride * (prices - before)
            if prices.max() > 1e9 * np.abs(self._expected).max():
                break
        return best

    def _priced(self, constraints: Sequence[Constraint], slopes: list[Floats], prices: Floats) -> Floats:
        priced = self._expected.copy()
        for constraint, slope, price in zip(constraints, slopes, prices, strict=True):
            for action in np.flatnonzero(constraint.inside & (price > 0)):
                priced[action] += price * slope
        return priced

    def _totals(self, is_inside: Flags) -> Floats:
        return np.array([self._positive[is_inside].sum(), self._negative[is_inside].sum(), is_inside.sum()])

    def _holds(self, constraint: Constraint, positives: N, negatives: N, rows: N, margin: float = 0.0) -> Flags:
        slack = (constraint.value(positives, negatives, self._prior) - constraint.bound) * (
            -1 if constraint.is_cap else 1
        )
        is_known = rows >= MIN_FLAGGED_ROWS if constraint.kind == "min_precision" else True
        return np.asarray((slack >= margin * min(constraint.bound, 1 - constraint.bound) - 1e-12) & is_known)

    def _least_price(self, constraint: Constraint, priced: Floats, slope: Floats, margin: float) -> float | None:
        gain = priced[~constraint.inside].min(axis=0) - priced[constraint.inside].min(axis=0)
        is_inside = gain >= 0 if constraint.inside[0] else gain > 0
        totals = self._totals(is_inside)
        if self._holds(constraint, *totals):
            return 0.0
        movers = np.flatnonzero(np.where(is_inside, slope > 1e-100, slope < -1e-100))
        points = gain[movers] / slope[movers]
        order = np.argsort(points)
        movers, points, sign = movers[order], points[order], np.where(is_inside[movers[order]], -1.0, 1.0)
        changes = (sign * self._positive[movers], sign * self._negative[movers], sign)
        positives, negatives, rows = (total + np.cumsum(change) for total, change in zip(totals, changes, strict=True))
        following = np.append(points[1:], 2 * points[-1:] + 1e-6 * np.abs(priced).max())
        can_stop = following > points * (1 + 1e-9)  # tied rows move together
        stops = np.flatnonzero(can_stop & self._holds(constraint, positives, negatives, rows, margin))
        return float(points[stops[0]] + following[stops[0]]) / 2 if len(stops) else None

    def _fault(self, constraint: Constraint, others: Sequence[Constraint]) -> Fault:
        met, unmet = float(constraint.is_cap), constraint.bound
        for _ in range(_HALVINGS):
            trial = round((met + unmet) / 2, 4)
            met, unmet = (trial, unmet) if self._attempt([*others, replace(constraint, bound=trial)]) else (met, trial)
        name = constraint.kind + (f" of {quote(constraint.action)}" if constraint.action else "")
        beside = " with the others kept" if others else ""
        at = pointer("constraints", constraint.kind, *filter(None, [constraint.action]))
        return Fault(at, f"{name} is {constraint.bound:g}, and the best attainable{beside} is {met:g}.")

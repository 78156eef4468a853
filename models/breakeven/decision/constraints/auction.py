"""Prices several caps together, by an ascending auction with epsilon-scaling (Bertsekas 1988).

An action that is over its cap raises its price until enough rows leave, and they may overfill another. Two similar
actions would pass rows back and forth in ever so small steps, so a price rises by at least `epsilon`. Each phase ends
with every cap met. The next starts from somewhat lower prices, with a smaller `epsilon`.
"""

import math
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.decision.constraints.constraint import ROUNDING_SLACK

_EPSILON_DIVISOR = 4  # from one phase to the next
_PHASES = 13  # The last has an epsilon of 1e-8 of the widest gap between two costs of a row.


class _Phase(NamedTuple):
    """How a phase ended. It is exact if every price above 0 was raised, and none by more than its cap needed."""

    prices: Floats
    actions: Ints
    are_caps_met: bool
    is_exact: bool


def find_cap_prices(costs: Floats, weights: Floats, caps: Floats) -> Floats | None:
    """A price for each action that keeps it within its cap, or None if none is found, as when all are capped too low.

    `costs` is (actions, rows), and `weights` add up to 1. `caps` has infinity for an action with no cap.
    """
    is_capped = np.isfinite(caps)
    can_move = is_capped[costs.argmin(axis=0)]  # no price draws a row away from an action that has none
    costs = np.ascontiguousarray(costs[:, can_move].T)
    weights = weights[can_move]

    prices = np.zeros(len(caps))
    best_prices = None
    best_cost = math.inf
    epsilon = float(np.ptp(costs, axis=1).max(initial=0)) or 1.0
    for _ in range(_PHASES):
        # Each price may be too high by the last epsilon, and that can add up along a chain of actions.
        start = np.maximum(prices - prices.min() - np.count_nonzero(is_capped) * epsilon, 0)
        epsilon /= _EPSILON_DIVISOR
        prices, actions, are_caps_met, is_exact = _run_phase(costs, weights, caps, start, epsilon)
        if not are_caps_met:
            continue
        cost = weights @ costs[np.arange(len(costs)), actions]
        if cost <= best_cost:
            best_prices = prices - prices.min()
            best_cost = cost
        if is_exact:
            break
    return best_prices


def _run_phase(costs: Floats, weights: Floats, caps: Floats, start: Floats, epsilon: float) -> _Phase:
    """Raises prices from `start` until no action is over its cap. `costs` is (rows, actions)."""
    prices = start.copy()
    actions = (costs + prices).argmin(axis=1)
    is_exact = True
    # With every action capped, all prices could rise for ever, which changes no choice.
    while (prices - start).min() <= len(caps) * epsilon:
        excess = np.bincount(actions, weights, len(caps)) - caps - ROUNDING_SLACK
        action = int(excess.argmax())
        if excess[action] <= 0:
            return _Phase(prices, actions, True, is_exact and bool((prices > start)[start > 0].all()))

        rows = np.flatnonzero(actions == action)
        alternatives = costs[rows] + prices
        own_costs = alternatives[:, action].copy()
        alternatives[:, action] = np.inf
        leaving_rises = alternatives.min(axis=1) - own_costs
        last_to_leave, first_to_stay = _find_marginal_rises(leaving_rises, weights[rows], excess[action])
        halfway = (last_to_leave + first_to_stay) / 2
        rise = max(halfway, last_to_leave + epsilon)
        is_exact &= rise < first_to_stay

        prices[action] += rise
        is_leaving = leaving_rises < rise
        actions[rows[is_leaving]] = alternatives[is_leaving].argmin(axis=1)
    return _Phase(prices, actions, False, False)


def _find_marginal_rises(leaving_rises: Floats, weights: Floats, excess: float) -> tuple[float, float]:
    """The rise in price at which the last row leaves that must, and that at which the next would, if there is one."""
    order = np.argsort(leaving_rises)
    last = min(int(np.cumsum(weights[order]).searchsorted(excess)), len(order) - 1)
    following = min(last + 1, len(order) - 1)
    return float(leaving_rises[order[last]]), float(leaving_rises[order[following]])

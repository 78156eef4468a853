"""Prices several caps together, by an ascending auction with epsilon-scaling (Bertsekas 1988).

An action that is over its cap raises its price until enough rows leave, and they may overfill another. Two similar
actions would pass rows back and forth in ever so small steps, so a price rises by at least `epsilon`, and rows may stay
with an action that is that much too dear. Each phase starts from somewhat lower prices, with a smaller `epsilon`.
"""

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.constraints.constraint import ROUNDING_SLACK

_EPSILON_DIVISOR = 4  # from one phase to the next
_PHASES = 12  # The last has an epsilon of 6e-8 of the widest gap between two costs of a row.
_STEPS_PER_DOUBLING = 4  # for each action, of the epsilon that parts tied actions
_BISECTIONS = 12


def find_cap_prices(costs: Floats, weights: Floats, caps: Floats) -> Floats | None:
    """A price for each action that keeps it within its cap, or None if none is found, as when all are capped too low.

    `costs` is (actions, rows), and `weights` add up to 1. `caps` has infinity for an action with no cap.
    """
    is_capped = np.isfinite(caps)
    can_move = is_capped[costs.argmin(axis=0)]  # no price draws a row away from an action that has none
    auction = _Auction(np.ascontiguousarray(costs[:, can_move].T), weights[can_move], caps)

    prices = np.zeros(len(caps))
    epsilon = float(np.ptp(costs, axis=0).max()) or 1.0
    for _ in range(_PHASES):
        # Each price may be too high by the last epsilon, and that can add up along a chain of actions.
        start = np.maximum(prices - prices.min() - np.count_nonzero(is_capped) * epsilon, 0)
        epsilon /= _EPSILON_DIVISOR
        prices = auction.run_phase(start, epsilon)
        if auction.are_caps_met(prices) and auction.was_exact:
            return np.asarray(prices - prices.min())
    return auction.part_tied_actions(prices, epsilon)


class _Auction:
    """Rows, each with an action. `costs` is (rows, actions)."""

    def __init__(self, costs: Floats, weights: Floats, caps: Floats) -> None:
        self._costs = costs
        self._weights = weights
        self._caps = caps + ROUNDING_SLACK
        self._actions = costs.argmin(axis=1)
        self.was_exact = False  # the last phase raised every price above 0, and none by more than its cap needed

    def are_caps_met(self, prices: Floats) -> bool:
        """Gives each row its cheapest action, and says whether none is over its cap."""
        self._assign(prices)
        return bool(self._excess().max() <= 0)

    def run_phase(self, start: Floats, epsilon: float) -> Floats:
        """Raises prices from `start` until no action is over its cap."""
        prices = start.copy()
        self._assign(prices)
        self.was_exact = True
        # With every action capped, all prices could rise for ever, which changes no choice.
        while (prices - start).min() <= len(prices) * epsilon:
            if not self._raise_one_price(prices, epsilon, may_stay=True):
                break
        self.was_exact &= bool((prices > start)[start > 0].all())
        return prices

    def part_tied_actions(self, start: Floats, epsilon: float) -> Floats | None:
        """Raises prices until the caps hold with every row at its cheapest action.

        Actions that cost alike cannot share rows, so their prices must rise until one of them can take all.
        """
        prices = start.copy()
        self._assign(prices)
        for _ in range(2 * _PHASES + 4):
            for _ in range(_STEPS_PER_DOUBLING * len(prices)):
                if not self._raise_one_price(prices, epsilon, may_stay=False):
                    return self._lower_together(prices - prices.min(), 2 * epsilon)
            epsilon *= 2
        return None

    def _lower_together(self, prices: Floats, most: float) -> Floats:
        """Takes the same amount off every price: as much, up to `most`, as keeps the caps met."""
        least = 0.0
        for _ in range(_BISECTIONS):
            trial = (least + most) / 2
            if self.are_caps_met(np.maximum(prices - trial, 0)):
                least = trial
            else:
                most = trial
        return np.maximum(prices - least, 0)

    def _assign(self, prices: Floats) -> None:
        self._actions = (self._costs + prices).argmin(axis=1)

    def _excess(self) -> Floats:
        return np.asarray(np.bincount(self._actions, self._weights, len(self._caps)) - self._caps)

    def _raise_one_price(self, prices: Floats, epsilon: float, *, may_stay: bool) -> bool:
        """Raises the price of the action that is furthest over its cap, in place. Returns False if none is over.

        If rows `may_stay`, no more of them leave than must.
        """
        excess = self._excess()
        action = int(excess.argmax())
        if excess[action] <= 0:
            return False
        rows = np.flatnonzero(self._actions == action)
        alternatives = self._costs[rows] + prices
        own_costs = alternatives[:, action].copy()
        alternatives[:, action] = np.inf
        leaving_rises = alternatives.min(axis=1) - own_costs

        order = np.argsort(leaving_rises)
        last = min(int(np.cumsum(self._weights[rows[order]]).searchsorted(excess[action])), len(rows) - 1)
        last_to_leave = leaving_rises[order[last]]
        first_to_stay = leaving_rises[order[min(last + 1, len(rows) - 1)]]
        rise = max((last_to_leave + first_to_stay) / 2, last_to_leave + epsilon, 0.0)
        self.was_exact &= bool(rise < first_to_stay)

        prices[action] += rise
        leaving = order[: last + 1] if may_stay else np.flatnonzero(leaving_rises < rise)
        self._actions[rows[leaving]] = alternatives[leaving].argmin(axis=1)
        return True

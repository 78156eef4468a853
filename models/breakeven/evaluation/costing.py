"""What actions cost on decided rows, with 95% intervals that allow for a costly kind of row that the sample lacks."""

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.evaluation.estimates import Estimate, Interval, estimate_mean, estimate_savings, find_usual_weight
from breakeven.evaluation.sample import DecidedSample


class CostEstimator:
    """Estimates costs a record on one sample. `actions` and `others` each have an action's index for each row."""

    def __init__(self, decided: DecidedSample) -> None:
        self._decided = decided
        # (actions, classes): what one more row of a class would add to the mean cost, under each action
        self._row_costs = np.column_stack([self._cost_one_row(label) for label in range(len(decided.probabilities))])

    def estimate_cost(self, actions: Ints) -> Estimate:
        decided = self._decided
        taken = self._row_costs[np.flatnonzero(np.bincount(actions))]
        unseen_rise = float(np.ptp(taken, axis=0).max())
        return estimate_mean(decided.cost_of(actions), decided.weights, decided.clusters, unseen=(0.0, unseen_rise))

    def estimate_extra_cost(self, actions: Ints, others: Ints) -> Estimate:
        """How much more `actions` cost than `others`, paired row by row."""
        decided = self._decided
        differences = decided.cost_of(actions) - decided.cost_of(others)
        return estimate_mean(differences, decided.weights, decided.clusters, unseen=self.bound_unseen(actions, others))

    def estimate_savings(self, actions: Ints, baseline: Ints) -> Estimate | None:
        """The share of what the actions `baseline` cost that `actions` save. None unless that cost is positive."""
        decided = self._decided
        return estimate_savings(
            decided.cost_of(actions),
            decided.cost_of(baseline),
            decided.weights,
            decided.clusters,
            unseen=self.bound_unseen(baseline, actions),
        )

    def bound_unseen(self, actions: Ints, others: Ints) -> Interval:
        """How far one more row, of any class, could move the extra cost of `actions` over `others`: down, and up."""
        action_count = len(self._row_costs)
        pairs = np.flatnonzero(np.bincount(actions * action_count + others))
        changes = self._row_costs[pairs // action_count] - self._row_costs[pairs % action_count]
        return float(changes.min(initial=0.0)), float(changes.max(initial=0.0))

    def _cost_one_row(self, label: int) -> Floats:
        weights = self._decided.weights * (self._decided.labels == label)
        if not weights.any():
            return np.zeros(len(self._decided.realised_costs))
        mean_costs = np.einsum("ar,r->a", self._decided.realised_costs, weights) / weights.sum()
        return np.asarray(find_usual_weight(weights) * mean_costs)

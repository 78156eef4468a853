"""Histograms of the model's own log-odds for the positive class, and the tally in which live traffic is counted.

Both add up across workers, and hold no record.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.jit import kernel, step
from breakeven.decision.choice import ACTION, EXPECTED_COST, MODEL_PROBABILITY

# The bins are of equal width in log-odds, and the outer two take whatever lies beyond. Stored tallies depend on them.
BINS = 1024
_MAX_LOG_ODDS = 16.0
BIN_CENTRES = (np.arange(BINS) + 0.5) * (2 * _MAX_LOG_ODDS / BINS) - _MAX_LOG_ODDS

# A tally is one array of floats, which is stored as it is. In order, it holds a count for each bin of the score, the
# sum of the expected costs, a count for each action, and a count of unseen categories for each of the model's features.
TALLY_SCORES = slice(0, BINS)
TALLY_EXPECTED_COST = BINS
_TALLY_FIRST_ACTION = BINS + 1

_MIN_PROBABILITY = 1e-15  # keeps the log-odds of 0 and of 1 finite


@dataclass(frozen=True)
class TallyLayout:
    """Where those parts of a tally are that depend on the number of actions and features."""

    actions: int
    features: int

    @property
    def size(self) -> int:
        return _TALLY_FIRST_ACTION + self.actions + self.features

    @property
    def action_counts(self) -> slice:
        return slice(_TALLY_FIRST_ACTION, _TALLY_FIRST_ACTION + self.actions)

    @property
    def unseen_counts(self) -> slice:
        return slice(_TALLY_FIRST_ACTION + self.actions, self.size)


@step
def _bin_of(probability: float) -> int:
    log_odds = math.log(probability / (1 - probability))
    position = (log_odds + _MAX_LOG_ODDS) * (BINS / (2 * _MAX_LOG_ODDS))
    return int(min(max(position, 0.0), BINS - 1.0))


@kernel
def count_decisions(decisions: Floats, tally: Floats) -> None:
    """Adds the scores, expected costs and actions of `decisions`, the answer of `choose`, to `tally`."""
    for record in range(decisions.shape[1]):
        tally[_bin_of(decisions[MODEL_PROBABILITY, record])] += 1
        tally[TALLY_EXPECTED_COST] += decisions[EXPECTED_COST, record]
        tally[_TALLY_FIRST_ACTION + int(decisions[ACTION, record])] += 1


@kernel
def _count_scores(probabilities: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weight in each bin, and the weighted sum of the log-odds in each bin."""
    counts = np.zeros(BINS)
    log_odds_sums = np.zeros(BINS)
    for record in range(len(probabilities)):
        probability = min(max(probabilities[record], _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
        index = _bin_of(probability)
        counts[index] += weights[record]
        log_odds_sums[index] += weights[record] * math.log(probability / (1 - probability))
    return counts, log_odds_sums


@dataclass(frozen=True)
class Histogram:
    """How many scores fell in each bin. `logits` has each bin's mean log-odds if that is known, or else its centre."""

    counts: Floats
    logits: Floats

    @classmethod
    def from_probabilities(cls, probabilities: Floats, weights: Floats | None = None) -> Self:
        """The histogram of probabilities of the positive class."""
        if weights is None:
            weights = np.ones(len(probabilities))
        counts, log_odds_sums = _count_scores(np.array(probabilities, np.float64), np.array(weights, np.float64))
        mean_log_odds = np.divide(log_odds_sums, counts, out=BIN_CENTRES.copy(), where=counts > 0)
        return cls(counts, mean_log_odds)

    @classmethod
    def from_counts(cls, counts: Floats) -> Self:
        """The histogram of scores of which only the count in each bin is known."""
        return cls(counts, BIN_CENTRES)

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    @property
    def shares(self) -> Floats:
        return self.counts / self.total

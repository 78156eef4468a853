"""Histograms of the model's own log-odds for the positive class. They add up across workers and hold no record."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.jit import kernel, step
from breakeven.decision.choice import ACTION, EXPECTED_COST, MODEL_PROBABILITY

# Stored tallies depend on these.
BINS = 1024
_REACH = 16.0
CENTRES = (np.arange(BINS) + 0.5) * (2 * _REACH / BINS) - _REACH


@step
def _bin_of(probability: float) -> int:
    place = (math.log(probability / (1 - probability)) + _REACH) * (BINS / (2 * _REACH))
    return int(min(max(place, 0.0), BINS - 1.0))


@kernel
def count_decisions(fields: Floats, tally: Floats) -> None:
    """Adds the answer of `choose` to `tally`: a count by bin, the sum of expected costs, then a count by action."""
    for r in range(fields.shape[1]):
        tally[_bin_of(fields[MODEL_PROBABILITY, r])] += 1
        tally[BINS] += fields[EXPECTED_COST, r]
        tally[BINS + 1 + int(fields[ACTION, r])] += 1


@kernel
def _count_scores(probabilities: Floats, weights: Floats) -> Floats:
    totals = np.zeros((2, BINS))
    for r in range(len(probabilities)):
        p = min(max(probabilities[r], 1e-15), 1 - 1e-15)
        totals[0, _bin_of(p)] += weights[r]
        totals[1, _bin_of(p)] += weights[r] * math.log(p / (1 - p))
    return totals


@dataclass(frozen=True)
class Histogram:
    """`logits` are each bin's mean where that is known, and else its centre."""

    counts: Floats
    logits: Floats

    @classmethod
    def of(cls, probabilities: Floats, weights: Floats | None = None) -> Self:
        weights = np.ones(len(probabilities)) if weights is None else weights
        counts, sums = _count_scores(np.array(probabilities, np.float64), np.array(weights, np.float64))
        return cls(counts, np.divide(sums, counts, out=CENTRES.copy(), where=counts > 0))

    @classmethod
    def of_counts(cls, counts: Floats) -> Self:
        return cls(counts[:BINS], CENTRES)

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    @property
    def shares(self) -> Floats:
        return self.counts / self.total

"""Whether scores are a mix of the two classes' held-out scores, and how far they are from one such mix."""

import math

import numpy as np

from breakeven.arrays import Floats
from breakeven.traffic.histogram import CENTRES, Histogram
from breakeven.traffic.reference import Reference

_RAMPS = np.array([0.05, 0.25, 0.5, 0.75, 0.93])  # five, which leaves four degrees of freedom
_DRIFT_BINS = 10


def chance_of_fit(scores: Histogram, reference: Reference) -> float:
    """The p-value of a chi-squared test at the prior that fits best.

    It compares the means of a few soft steps, and not counts in bins: a model on few distinct records has spikes,
    which a refit moves from bin to bin.
    """
    even = reference.mix(0.25)
    spread = max(math.sqrt(even @ np.square(CENTRES - even @ CENTRES)), 0.2)
    places = CENTRES[np.searchsorted(np.cumsum(even), _RAMPS)]
    measures = np.tanh((CENTRES - places[:, None]) / (0.5 * spread))
    seen, negative, positive = (measures @ each for each in (scores.shares, reference.negatives, reference.positives))
    prior = reference.prior
    for _ in range(4):
        each, held_out = reference.covariances(measures, prior)
        floor = 2 / min(scores.total, reference.rows[0]) ** 2  # what a single row could do
        inverse = np.linalg.inv(each / scores.total + held_out + floor * np.eye(len(_RAMPS)))
        direction = inverse @ (positive - negative)
        prior = float(np.clip(direction @ (seen - negative) / (direction @ (positive - negative) + 1e-12), 0, 1))
    gap = seen - negative - prior * (positive - negative)
    half = float(gap @ inverse @ gap) / 2
    return math.exp(-half) * (1 + half)


def score_drift(scores: Histogram, reference: Reference, prior: float) -> float:
    """The population stability index, against the scores expected at `prior`, over their deciles."""
    expected = reference.mix(prior)
    deciles = ((np.cumsum(expected) - expected / 2) * _DRIFT_BINS).astype(np.int64).clip(max=_DRIFT_BINS - 1)

    def by_decile(shares: Floats) -> Floats:
        return np.asarray(np.bincount(deciles, shares, _DRIFT_BINS) + 0.5 / scores.total)

    seen, planned = by_decile(scores.shares), by_decile(expected)
    return float((seen - planned) @ np.log(seen / planned))

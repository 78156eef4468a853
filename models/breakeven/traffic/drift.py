"""How far scores are from those that were planned for."""

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import Reference

_DECILES = 10
# Trees give many records one score, and a refit moves that spike a little. Blurred, it cannot jump a decile whole.
_BLUR = np.exp(-np.square(np.linspace(-3, 3, 37)) / 2)


def score_drift(scores: Histogram, reference: Reference, prior: float) -> float:
    """The population stability index, against the scores expected at `prior`, over their deciles."""
    seen, expected = (np.convolve(each, _BLUR / _BLUR.sum(), "same") for each in (scores.shares, reference.mix(prior)))
    deciles = ((np.cumsum(expected) - expected / 2) * _DECILES).astype(np.int64).clip(max=_DECILES - 1)

    def by_decile(shares: Floats) -> Floats:
        return np.asarray(np.bincount(deciles, shares, _DECILES) + 0.5 / scores.total)

    seen, expected = by_decile(seen), by_decile(expected)
    return float((seen - expected) @ np.log(seen / expected))

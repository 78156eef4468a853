"""How far scores are from those that were planned for."""

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import ReferenceDistribution

_DECILES = 10
_PSEUDO_RECORDS = 0.5  # added to each decile, so that an empty one has a finite logarithm

# A Gaussian kernel over 37 bins, out to three standard deviations on each side.
_GAUSSIAN = np.exp(-np.square(np.linspace(-3, 3, 37)) / 2)


def score_drift(scores: Histogram, reference: ReferenceDistribution, prior: float) -> float:
    """The population stability index of `scores`, over the deciles of the scores that are expected at `prior`."""
    observed_by_bin = _smooth(scores.shares)
    expected_by_bin = _smooth(reference.mixture(prior))

    quantile_of_bin = np.cumsum(expected_by_bin) - expected_by_bin / 2  # at the middle of the bin
    decile_of_bin = (quantile_of_bin * _DECILES).astype(np.int64).clip(max=_DECILES - 1)
    pseudo_share = _PSEUDO_RECORDS / scores.total
    observed = np.bincount(decile_of_bin, weights=observed_by_bin, minlength=_DECILES) + pseudo_share
    expected = np.bincount(decile_of_bin, weights=expected_by_bin, minlength=_DECILES) + pseudo_share
    return float((observed - expected) @ np.log(observed / expected))


def _smooth(bin_shares: Floats) -> Floats:
    """Blurs a histogram, so that a spike cannot jump whole from one decile to the next.

    Trees give many records one score, and a refit moves that spike a little.
    """
    return np.asarray(np.convolve(bin_shares, _GAUSSIAN / _GAUSSIAN.sum(), "same"))

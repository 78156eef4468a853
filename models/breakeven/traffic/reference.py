"""How each class scored on held-out rows, and how far new scores may stray from a mix of the two by chance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven.arrays import Floats
from breakeven.fitted import Evidence
from breakeven.traffic.histogram import CENTRES, Histogram

# Held-out scores come from fold models, and live ones from the model refitted on all rows. The gap between the two
# is taken as a smooth random warp of the log-odds, whose size falls with the number of positives.
_WARP_AT_ONE_POSITIVE = 0.5
_WARP_MODES = 4


@dataclass(frozen=True)
class Reference:
    """`negatives` and `positives` are shares by bin; `rows` are as many equal rows as would tell as much of each."""

    prior: float  # the mean held-out probability, so that unshifted rows show no shift
    negatives: Floats
    positives: Floats
    rows: tuple[float, float]
    warps: Floats  # (modes, bins): one standard deviation of each

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        p, weights = evidence.probabilities[:, -1], evidence.weights
        is_positive = evidence.labels == evidence.probabilities.shape[1] - 1
        sides = (~is_positive, is_positive)
        negatives, positives = (Histogram.of(p[side], weights[side]).shares for side in sides)
        few, many = (float(weights[side].sum() ** 2 / np.square(weights[side]).sum()) for side in sides[::-1])
        rank = np.cumsum((negatives + positives) / 2)
        modes = np.arange(_WARP_MODES)[:, None]
        warps = _WARP_AT_ONE_POSITIVE / np.sqrt(min(few, many)) * np.cos(np.pi * modes * rank)
        return cls(float(np.average(p, weights=weights)), negatives, positives, (many, few), warps)

    def mix(self, prior: float) -> Floats:
        return (1 - prior) * self.negatives + prior * self.positives

    def covariances(self, measures: Floats, prior: float) -> tuple[Floats, Floats]:
        """Of the means of `measures` (measures, bins) at `prior`: for one new record, and from the held-out rows."""
        mix = self.mix(prior)
        moves = (np.gradient(measures, CENTRES, axis=1) * mix) @ self.warps.T
        held_out = (1 - prior) ** 2 / self.rows[0] * _covariance(measures, self.negatives)
        held_out += prior**2 / self.rows[1] * _covariance(measures, self.positives)
        return _covariance(measures, mix), held_out + moves @ moves.T


def _covariance(measures: Floats, shares: Floats) -> Floats:
    centred = measures - (measures @ shares)[:, None]
    return np.asarray((centred * shares) @ centred.T)

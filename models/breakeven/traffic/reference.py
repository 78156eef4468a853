"""How each class scored on held-out rows, and how far new scores may stray from a mix of the two by chance.

Scores are compared by the means of a few soft steps, and not by counts in bins: a model of few distinct records has
spikes, which a refit moves from bin to bin.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.traffic.histogram import CENTRES, Histogram

STEPS = 7

_TAILS = (0.1, 0.93)  # where the outer steps stand, in an even mix of the classes
_MIN_SPAN = 1.5  # between them, in log-odds
_WIDTH = 1.6  # of a step, in spacings
_MODEL_ROWS = 30.0  # the model's own idea of a class counts for so many rows of it

# Held-out scores come from fold models, and live ones from the model refitted on all rows. The gap between the two
# is taken as a random warp of the log-odds, whose variance is these parts of that between the folds.
_AS_THE_FOLDS, _SMOOTH, _ROUGH = 0.08, 0.07, 0.004
_REACH = 3.5  # of a smooth warp, in steps
_LEAST_WARP = 0.5  # between the folds, at one positive row; it falls with the root of their number


@dataclass(frozen=True, kw_only=True)
class Reference:
    """Arrays run over the two sides: every other class, then the positive one.

    `rows` are as many equal rows as would tell as much of each. `contrast` is the difference of the sides' `means`
    with less noise, for weighing the steps; it leans on the model's calibration, so nothing is tested against it.
    """

    prior: float  # the mean held-out probability, so that unshifted rows show no shift
    rows: Floats  # (sides,)
    shares: Floats  # (sides, bins)
    steps: Floats  # (steps, bins)
    means: Floats  # (sides, steps)
    contrast: Floats  # (steps,)
    covariances: Floats  # (sides, steps, steps), of one row
    slopes: Floats  # (sides, steps): how the means move with the log-odds
    warp: Floats  # (steps, steps): the covariance of the refit's shift in log-odds

    @classmethod
    def of(cls, evidence: OutOfFoldPredictions) -> Self:
        by_fold, rows = _by_fold(evidence)
        totals = by_fold.sum(axis=0)
        shares = totals / totals.sum(axis=1, keepdims=True)
        implied = totals.sum(axis=0) / (1 + np.exp([CENTRES, -CENTRES]))
        implied /= implied.sum(axis=1, keepdims=True)
        steadied = shares + (_MODEL_ROWS / (_MODEL_ROWS + rows))[:, None] * (implied - shares)
        steps, rises = _steps(steadied.mean(axis=0))
        covariances, slopes = np.array([covariance(steps, own) for own in steadied]), steadied @ rises.T
        return cls(
            prior=float(np.average(evidence.probabilities[:, -1], weights=evidence.weights).clip(1e-12, 1 - 1e-12)),
            rows=rows,
            shares=shares,
            steps=steps,
            means=shares @ steps.T,
            contrast=steps @ (steadied[1] - steadied[0]),
            covariances=covariances,
            slopes=slopes,
            warp=_warp(_fold_warp(by_fold, steps, covariances / rows[:, None, None], slopes), rows.min()),
        )

    def mix(self, prior: float) -> Floats:
        """Shares by bin."""
        return np.asarray(sides(np.array([prior]))[0] @ self.shares)

    def scatter(self, priors: Floats) -> Floats:
        """(priors, steps, steps): the covariance of one new record."""
        apart = self.means[1] - self.means[0]
        between = (priors * (1 - priors))[:, None, None] * np.outer(apart, apart)
        return np.asarray(np.tensordot(sides(priors), self.covariances, 1) + between)

    def doubt(self, weights: Floats) -> Floats:
        """(cases, steps, steps): how `weights @ means` errs as a guide to the live model, for (cases, sides)."""
        moves = weights @ self.slopes
        from_rows = np.tensordot(np.square(weights) / self.rows, self.covariances, 1)
        return np.asarray(from_rows + self.warp * moves[:, :, None] * moves[:, None, :])


def sides(priors: Floats) -> Floats:
    return np.column_stack([1 - priors, priors])


def covariance(steps: Floats, shares: Floats) -> Floats:
    centred = steps - (steps @ shares)[:, None]
    return np.asarray((centred * shares) @ centred.T)


def _by_fold(evidence: OutOfFoldPredictions) -> tuple[Floats, Floats]:
    """Weights by (fold, side, bin), and each side's effective rows."""
    p, weights = evidence.probabilities[:, -1], evidence.weights
    is_positive = evidence.labels == evidence.probabilities.shape[1] - 1
    masks = (~is_positive, is_positive)
    folds = [evidence.folds == fold for fold in np.unique(evidence.folds)]
    counts = [[Histogram.of(p[fold & side], weights[fold & side]).counts for side in masks] for fold in folds]
    return np.array(counts), np.array([weights[side].sum() ** 2 / np.square(weights[side]).sum() for side in masks])


def _steps(shares: Floats) -> tuple[Floats, Floats]:
    """Evenly spaced steps from 0 to 1 across `shares`, and their derivatives."""
    low, high = CENTRES[np.searchsorted(np.cumsum(shares), _TAILS)]
    span = max(high - low, _MIN_SPAN)
    places, width = (low + high) / 2 + span * np.linspace(-0.5, 0.5, STEPS), _WIDTH * span / (STEPS - 1)
    curves = np.tanh((CENTRES - places[:, None]) / width)
    return (1 + curves) / 2, (1 - np.square(curves)) / (2 * width)


def _fold_warp(by_fold: Floats, steps: Floats, errors: Floats, slopes: Floats) -> Floats:
    """The covariance of the folds' shifts in log-odds at each step, less what their rows' luck explains."""
    sizes = by_fold.sum(axis=2)
    parts, totals = sizes.sum(axis=1) / sizes.sum(), sizes.sum(axis=0)
    if len(parts) < 2:
        return np.zeros((STEPS, STEPS))
    mix = totals / totals.sum()
    gaps = (by_fold.sum(axis=1) - sizes @ (by_fold.sum(axis=0) / totals[:, None])) @ steps.T / sizes.sum()
    between = (gaps.T / np.maximum(parts, 1e-12)) @ gaps / (len(parts) - 1)
    luck = np.tensordot(np.square(mix), errors, 1)
    # A step that few rows stand near says little of the warp.
    slope = np.sqrt(np.square(mix @ slopes) + np.diag(luck)) + 1e-9
    values, vectors = np.linalg.eigh(len(parts) * (between - luck) / np.outer(slope, slope))
    return np.asarray((vectors * values.clip(min=0)) @ vectors.T)


def _warp(between_folds: Floats, rows: float) -> Floats:
    """A few folds show only a few shapes of warp, so others of a like size are allowed for."""
    size = np.median(np.diag(between_folds)) + _LEAST_WARP**2 / rows
    apart = np.subtract.outer(np.arange(STEPS), np.arange(STEPS))
    shapes = _SMOOTH * np.exp(-np.square(apart / _REACH) / 2) + _ROUGH * np.eye(STEPS)
    return np.asarray(_AS_THE_FOLDS * between_folds + size * shapes)

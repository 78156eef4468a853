"""Calibration of any strategy's raw score to log-odds at the natural rate, by a rising piecewise-linear function.

Sampling by class only adds a constant to the log-odds, but votes, margins and distances need a curve.

Weights that vary by record add their log ratio, the *tilt*, which no curve of the score can undo. So it is subtracted
first. A learner takes the tilt up only as far as its shape and penalties allow, so a second piecewise-linear function,
of the tilt, gives back the difference.

Throughout, `scores` is a list of (candidates, rows) arrays: the strategy's raw scores, and then its tilt if it has one.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import expit, logit

from breakeven._base.arrays import Flags, Floats
from breakeven.model.form import Layer
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, StoredScore
from breakeven.training.base_learners.logistic_loss import fit_bounded_logistic, log_losses
from breakeven.training.ensemble.stack import LearnerScores, OutOfFoldScores
from breakeven.training.strategies.mixing import build_stored_mixture, layer_without_bias

# The score's slopes are in log-odds for each standard deviation of it. The minimum keeps the ranking everywhere.
_MIN_SCORE_SLOPE = 0.01
_DEFAULT_SCORE_SLOPE = 1.0
_MIN_TILT_SLOPE = -10.0

# Precisions of the Gaussian prior on the slopes. It draws a function's slopes together, so that few rows give a
# straight line, and it draws each slope faintly to its default.
_SCORE_SMOOTHING = 5.0
_TILT_SMOOTHING = 1.0
_SHRINKAGE_TO_DEFAULT = 0.05

# Where the functions bend: at quantiles of the rare class's scores, and at quantiles of all rows' tilts.
_SCORE_KNOT_QUANTILES = (0.1, 0.35, 0.65)
_TILT_KNOT_QUANTILES = (0.05, 0.2, 0.5, 0.8, 0.95)

_MIN_SPREAD = 1e-3
# Where the folds' scores hardly vary, the final model's may lie far outside them, and must not be stretched.
_MIN_SPREAD_BEYOND_KNOTS = 0.05


class _Hinges(NamedTuple):
    """A function written as the sum of `heights * relu(signs * x + shifts)`."""

    signs: Floats
    shifts: Floats
    heights: Floats


@dataclass(frozen=True)
class _PiecewiseLinear:
    """A continuous function with `slopes` between its `knots`, on top of a `base_slope` that holds everywhere."""

    knots: Floats
    slopes: Floats
    base_slope: float = 0.0

    def evaluate(self, x: Floats) -> Floats:
        return np.asarray(self.slopes @ _ramp_basis(x, self.knots) + self.base_slope * x)

    def to_hinges(self) -> _Hinges:
        """A hinge at each knot for the change of slope there, and two for the base slope: x = relu(x) - relu(-x)."""
        slope_changes = np.diff(self.slopes, prepend=0, append=0)
        return _Hinges(
            signs=np.append(np.ones(len(self.knots)), [1, -1]),
            shifts=np.append(-self.knots, [0, 0]),
            heights=np.append(slope_changes, [self.base_slope, -self.base_slope]),
        )


@dataclass(frozen=True)
class Correction:
    """A fitted calibration of one candidate's score, which serves as the stack's `Blend`.

    The first of `functions` is of the score less any tilt. A second, if there is one, is of the tilt.
    """

    candidate: int
    functions: list[_PiecewiseLinear]
    bias: float

    def logits(self, scores: LearnerScores) -> Floats:
        inputs = _subtract_tilt(scores, self.candidate)
        # Not strict: a correction that was made without labels has no function of the tilt.
        total = sum(function.evaluate(x) for function, x in zip(self.functions, inputs, strict=False))
        return np.asarray(total + self.bias)

    def uncorrected(self, scores: LearnerScores) -> Floats:
        return np.asarray(scores[0][self.candidate])

    def terms(self, estimators: list[Estimator], index_of: ColumnIndexer) -> list[tuple[float, StoredScore]]:
        """The stored form: a ReLU network with a unit for each hinge, over the stored score and tilt."""
        estimator, *tilts = estimators
        parts = [estimator.stored(self.candidate, index_of)]
        for tilt in tilts:
            parts.append(tilt.stored(0, index_of))

        hinges = [function.to_hinges() for function in self.functions]
        signs = block_diag(*(hinge.signs for hinge in hinges))
        shifts = np.concatenate([hinge.shifts for hinge in hinges])
        heights = np.concatenate([hinge.heights for hinge in hinges])
        parts_to_inputs = _tilt_subtraction_matrix(len(parts))[: len(hinges)].T
        hidden_layer = Layer(parts_to_inputs @ signs, shifts)
        return [(1.0, build_stored_mixture(parts, hidden_layer, layer_without_bias(heights[:, None])))]


def fit_correction(out_of_fold: OutOfFoldScores) -> Correction:
    """Calibrates each candidate on the out-of-fold scores, and keeps the one with the lowest log loss."""
    if not out_of_fold.has_enough_rows:
        return _match_prior(out_of_fold)
    scores = out_of_fold.used_scores()
    is_positive = out_of_fold.is_positive
    weights = out_of_fold.weights
    corrections = [_fit_candidate(scores, candidate, is_positive, weights) for candidate in range(len(scores[0]))]
    return min(corrections, key=lambda correction: weights @ log_losses(correction.logits(scores), is_positive))


def _fit_candidate(scores: LearnerScores, candidate: int, is_positive: Flags, weights: Floats) -> Correction:
    """Fits the slopes by logistic regression on ramps, with a floor under each slope."""
    inputs = _subtract_tilt(scores, candidate)
    score, *tilts = inputs
    spread = max(score.std(), _MIN_SPREAD)
    is_rare = is_positive if is_positive.mean() < 0.5 else ~is_positive
    score_knots = _place_knots(score, np.quantile(score[is_rare], _SCORE_KNOT_QUANTILES))
    tilt_knots = [_place_knots(tilt, np.quantile(tilt, _TILT_KNOT_QUANTILES)) for tilt in tilts]

    ramps = np.vstack([_ramp_basis(x, knots) for x, knots in zip(inputs, [score_knots, *tilt_knots], strict=True)])
    is_score_ramp = np.arange(len(ramps)) < len(score_knots) - 1
    units = np.where(is_score_ramp, spread, 1)
    smoothing = [_SCORE_SMOOTHING * _centring_matrix(len(score_knots) - 1)]
    for knots in tilt_knots:
        smoothing.append(_TILT_SMOOTHING * _centring_matrix(len(knots) - 1))
    scaled_slopes, bias = fit_bounded_logistic(
        ramps / units[:, None],
        is_positive,
        weights,
        centre=np.where(is_score_ramp, _DEFAULT_SCORE_SLOPE, 0.0),
        precision=block_diag(*smoothing) + _SHRINKAGE_TO_DEFAULT * np.eye(len(ramps)),
        floors=np.where(is_score_ramp, _MIN_SCORE_SLOPE, _MIN_TILT_SLOPE),
    )

    # Part of each slope moves into the base slope, so that scores beyond the knots are still ranked.
    slopes = scaled_slopes / units
    base_slope = _base_slope(spread)
    functions = [_PiecewiseLinear(score_knots, slopes[is_score_ramp] - base_slope, base_slope)]
    for knots in tilt_knots:
        functions.append(_PiecewiseLinear(knots, slopes[~is_score_ramp]))
    return Correction(candidate, functions, bias - base_slope * score_knots[0])


def _match_prior(out_of_fold: OutOfFoldScores) -> Correction:
    """The correction for too few labels: the middle candidate, the default slope, and a mean equal to the prior."""
    scores = out_of_fold.scores
    candidate = len(scores[0]) // 2
    score = _subtract_tilt(scores, candidate)[0]
    spread = max(score.std(), _MIN_SPREAD)
    knots = score.mean() + spread * np.array([-3.0, 3.0])
    function = _PiecewiseLinear(knots, np.array([_DEFAULT_SCORE_SLOPE / spread]), _base_slope(spread))
    correction = Correction(candidate, [function], bias=0.0)
    logits = correction.logits(scores)

    def excess_over_prior(bias: float) -> float:
        return float(expit(logits + bias).mean() - out_of_fold.prior)

    # At the lowest bias every row is below the prior, and at the highest every row is above it.
    lowest_bias = logit(out_of_fold.prior) - logits.max() - 1
    highest_bias = logit(out_of_fold.prior) - logits.min() + 1
    return replace(correction, bias=brentq(excess_over_prior, lowest_bias, highest_bias))


def _subtract_tilt(scores: LearnerScores, candidate: int) -> Floats:
    """The functions' inputs, (1 or 2, rows): the candidate's score less any tilt, and then the tilt."""
    raw_scores, *tilts = scores
    stacked = [raw_scores[candidate], *(tilt[0] for tilt in tilts)]
    return np.asarray(_tilt_subtraction_matrix(len(scores)) @ stacked)


def _tilt_subtraction_matrix(size: int) -> Floats:
    """Maps (score, tilt) to (score - tilt, tilt). With a `size` of 1 there is no tilt, and it is the identity."""
    return np.array([[1.0, -1.0], [0.0, 1.0]])[:size, :size]


def _ramp_basis(x: Floats, knots: Floats) -> Floats:
    """How far each x reaches into each piece between two knots, (pieces, rows)."""
    starts = knots[:-1, None]
    ends = knots[1:, None]
    return np.asarray(x.clip(starts, ends) - starts)


def _place_knots(x: Floats, inner_knots: Floats) -> Floats:
    """The inner knots and the two ends of x, ascending. There is one piece even if x is constant."""
    last_knot = max(x.max(), x.min() + _MIN_SPREAD)
    return np.unique([x.min(), *inner_knots, last_knot])


def _centring_matrix(size: int) -> Floats:
    """The quadratic form that sums the squared deviations of a vector from its mean."""
    return np.eye(size) - 1 / size


def _base_slope(spread: float) -> float:
    return _MIN_SCORE_SLOPE / max(spread, _MIN_SPREAD_BEYOND_KNOTS)

"""Any strategy's raw score -> the log-odds at the natural rate, by a rising line with a few bends.

Sampling by class only adds a constant to the log-odds, but votes, margins and distances need a curve. Weights that
vary by record add their log ratio, the *tilt*, which no curve of the score can undo. It is subtracted first. A learner
takes it up only as far as its shape and penalties allow, so a second line, of the tilt, gives back the difference.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.special import expit, logit

from breakeven._base.arrays import Flags, Floats
from breakeven.model.form import Layer
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, Stored
from breakeven.training.logistic import log_losses
from breakeven.training.stack import HeldOut, Paths, fit_weights
from breakeven.training.strategies.mixing import mixed, plain_layer

# The score's slopes are in log-odds for each standard deviation of it. The least one keeps the ranking everywhere.
_LEAST_SLOPE, _USUAL_SLOPE, _LEAST_TILT_SLOPE = 0.01, 1.0, -10.0
_PULLS_TOGETHER, _PULL_TO_USUAL = (5.0, 1.0), 0.05  # the first for the score, the second for the tilt
_SCORE_BENDS, _TILT_BENDS = (0.1, 0.35, 0.65), (0.05, 0.2, 0.5, 0.8, 0.95)
_LEAST_SPREAD, _LEAST_OUTER_SPREAD = 1e-3, 0.05


@dataclass(frozen=True)
class _Line:
    """`slopes` hold between `knots`, on top of `everywhere`."""

    knots: Floats
    slopes: Floats
    everywhere: float = 0.0

    def at(self, x: Floats) -> Floats:
        return np.asarray(self.slopes @ _ramps(x, self.knots) + self.everywhere * x)

    def hinges(self) -> tuple[Floats, Floats, Floats]:
        """The signs s, shifts b and heights h that make it the sum of `h * relu(s * x + b)`."""
        heights = np.append(np.diff(self.slopes, prepend=0, append=0), [self.everywhere, -self.everywhere])
        return np.append(np.ones(len(self.knots)), [1, -1]), np.append(-self.knots, [0, 0]), heights


@dataclass(frozen=True)
class Correction:
    """`lines` are of the score less any tilt, and then of the tilt."""

    candidate: int
    lines: list[_Line]
    bias: float

    def logits(self, paths: Paths) -> Floats:
        parts = zip(self.lines, _untilted(paths, self.candidate), strict=False)
        return np.asarray(sum(line.at(x) for line, x in parts) + self.bias)

    def uncorrected(self, paths: Paths) -> Floats:
        return np.asarray(paths[0][self.candidate])

    def terms(self, estimators: list[Estimator], place: ColumnIndexer) -> list[tuple[float, Stored]]:
        parts = [estimators[0].stored(self.candidate, place), *(tilt.stored(0, place) for tilt in estimators[1:])]
        signs, shifts, heights = zip(*(line.hinges() for line in self.lines), strict=True)
        readings = _untilting(len(parts))[: len(signs)].T @ block_diag(*signs)
        layers = Layer(readings, np.concatenate(shifts)), plain_layer(np.concatenate(heights)[:, None])
        return [(1.0, mixed(parts, *layers))]


def fit_correction(held: HeldOut) -> Correction:
    """`held.paths` has the raw scores, and then the tilt if there is one."""
    if not held.has_enough:
        return _untested(held)
    paths = held.judged_paths()
    fits = [_fit(paths, candidate, held.is_positive, held.weights) for candidate in range(len(paths[0]))]
    return min(fits, key=lambda fit: held.weights @ log_losses(fit.logits(paths), held.is_positive))


def _untilting(count: int) -> Floats:
    return np.array([[1.0, -1.0], [0.0, 1.0]])[:count, :count]


def _untilted(paths: Paths, candidate: int) -> Floats:
    """The score less any tilt, and then the tilt."""
    return np.asarray(_untilting(len(paths)) @ [paths[0][candidate], *(tilt[0] for tilt in paths[1:])])


def _ramps(x: Floats, knots: Floats) -> Floats:
    """(pieces, rows)"""
    return np.asarray(x.clip(knots[:-1, None], knots[1:, None]) - knots[:-1, None])


def _knots(x: Floats, bends: Floats) -> Floats:
    return np.unique([x.min(), *bends, max(x.max(), x.min() + _LEAST_SPREAD)])


def _fit(paths: Paths, candidate: int, is_positive: Flags, weights: Floats) -> Correction:
    """The score's bends lie among the rarer side's rows. Slopes are drawn together, so few rows give straight lines."""
    score, *tilts = xs = _untilted(paths, candidate)
    spread, rare = max(score.std(), _LEAST_SPREAD), score[is_positive == (is_positive.mean() < 0.5)]
    knots = [_knots(score, np.quantile(rare, _SCORE_BENDS)), *(_knots(x, np.quantile(x, _TILT_BENDS)) for x in tilts)]
    pieces = [len(own) - 1 for own in knots]
    of_score = np.arange(sum(pieces)) < pieces[0]
    units = np.where(of_score, spread, 1)
    together = [pull * (np.eye(count) - 1 / count) for pull, count in zip(_PULLS_TOGETHER, pieces, strict=False)]
    found, bias = fit_weights(
        np.vstack([_ramps(x, own) for x, own in zip(xs, knots, strict=True)]) / units[:, None],
        is_positive,
        weights,
        centre=np.where(of_score, _USUAL_SLOPE, 0.0),
        precision=block_diag(*together) + _PULL_TO_USUAL * np.eye(sum(pieces)),
        floors=np.where(of_score, _LEAST_SLOPE, _LEAST_TILT_SLOPE),
    )
    # Where the folds' scores hardly vary, the final model's may lie far outside them, and must not be stretched.
    slopes, least = found / units, _LEAST_SLOPE / max(spread, _LEAST_OUTER_SPREAD)
    lines = [_Line(knots[0], slopes[of_score] - least, least), *(_Line(own, slopes[~of_score]) for own in knots[1:])]
    return Correction(candidate, lines, bias - least * knots[0][0])


def _untested(held: HeldOut) -> Correction:
    """With no labels to judge by: the usual slope, at the level that gives the scores their prior."""
    candidate = len(held.paths[0]) // 2
    score = _untilted(held.paths, candidate)[0]
    spread = max(score.std(), _LEAST_SPREAD)
    knots = score.mean() + spread * np.array([-3.0, 3.0])
    plain = Correction(
        candidate,
        [_Line(knots, np.array([_USUAL_SLOPE / spread]), _LEAST_SLOPE / max(spread, _LEAST_OUTER_SPREAD))],
        0.0,
    )
    logits, level = plain.logits(held.paths), logit(held.prior)
    bounds = level - logits.max() - 1, level - logits.min() + 1
    return replace(plain, bias=brentq(lambda bias: expit(logits + bias).mean() - held.prior, *bounds))

"""Members' held-out scores -> calibrated logits. The stack is the calibration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.form import Layer
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, Stored
from breakeven.training.logistic import Regression, log_losses

# For each member, (candidates, rows).
Paths = list[Floats]

_PULL_TOGETHER, _PULL_OF_TOTAL = 10.0, 4.0
_MIN_WEIGHT = 0.02
_MIN_ROWS_PER_CLASS = 3
_LOWEST_BIAS = -100.0


class Blend(Protocol):
    """One class's log-odds against the rest, from its members' scores."""

    @property
    def bias(self) -> float: ...

    def logits(self, paths: Paths) -> Floats: ...

    def uncorrected(self, paths: Paths) -> Floats:
        """The log-odds that one would go by who did not undo the method's bias."""

    def terms(self, estimators: list[Estimator], place: ColumnIndexer) -> list[tuple[float, Stored]]:
        """Weighted scores that add up, with `bias`, to the logits."""


@dataclass(frozen=True)
class HeldOut:
    """One class's held-out scores. Only the labels of the `judged` rows are given; `prior` is the class's share."""

    paths: Paths
    judged: Flags
    is_positive: Flags
    weights: Floats
    prior: float
    has_enough: bool

    def judged_paths(self) -> Paths:
        return [path[:, self.judged] for path in self.paths]


@dataclass(frozen=True)
class _Weighted:
    """A candidate and a weight for each member."""

    candidates: list[int]
    weights: Floats
    bias: float

    def logits(self, paths: Paths) -> Floats:
        return np.asarray(self.weights @ _chosen(paths, self.candidates) + self.bias)

    uncorrected = logits

    def terms(self, estimators: list[Estimator], place: ColumnIndexer) -> list[tuple[float, Stored]]:
        """Members without weight are left out, and so are the columns that only they read."""
        members = zip(estimators, self.candidates, self.weights, strict=True)
        return [(weight, each.stored(candidate, place)) for each, candidate, weight in members if weight > 0]


@dataclass(frozen=True)
class Stack:
    """`coupling` maps the blends to the log-odds of each later class against the first."""

    blends: list[Blend]
    coupling: Layer

    def logits(self, paths: list[Paths]) -> Floats:
        """(rows, classes)"""
        return np.pad(_blended(self.blends, paths) @ self.coupling.weights + self.coupling.bias, ((0, 0), (1, 0)))

    def uncorrected(self, paths: list[Paths]) -> Floats:
        """(rows, classes)"""
        scores = np.column_stack([blend.uncorrected(own) for blend, own in zip(self.blends, paths, strict=True)])
        return np.pad(scores @ _plain_coupling(len(self.coupling.bias) + 1).weights, ((0, 0), (1, 0)))


def targets_of(classes: int) -> list[int]:
    """The classes that get members of their own. Of two, the first is the second's mirror."""
    return [1] if classes == 2 else list(range(classes))


def fit_stack(
    paths: list[Paths], judged: Flags, labels: Ints, weights: Floats, priors: Floats, blend: Callable[[HeldOut], Blend]
) -> Stack:
    """`paths` has an entry for each target, and `labels` and `weights` one for each of its `judged` rows.

    Where these rows are too few to judge by, the class `priors` set the level.
    """
    classes = len(priors)
    has_enough = bool(np.bincount(labels, minlength=classes).min() >= _MIN_ROWS_PER_CLASS)
    held = [
        HeldOut(own, judged, labels == k, weights, priors[k], has_enough)
        for own, k in zip(paths, targets_of(classes), strict=True)
    ]
    blends = [blend(own) for own in held]
    if classes == 2 or not has_enough:
        return Stack(blends, _plain_coupling(classes))
    paths = [own.judged_paths() for own in held]
    fit = LogisticRegression(solver="newton-cholesky").fit(_blended(blends, paths), labels, sample_weight=weights)
    return Stack(blends, Layer((fit.coef_[1:] - fit.coef_[0]).T, fit.intercept_[1:] - fit.intercept_[0]))


def weighted_blend(held: HeldOut, shares: Floats) -> Blend:
    """Of members whose scores are log-odds already. `shares` are their weights before any evidence."""
    if not held.has_enough:
        return _Weighted([len(path) // 2 for path in held.paths], 0.8 * shares, float(logit(held.prior)))
    return _fit_blend(held.judged_paths(), held.is_positive, held.weights, shares)


def fit_weights(
    scores: Floats, is_positive: Flags, weights: Floats, *, centre: Floats, precision: Floats, floors: Floats
) -> tuple[Floats, float]:
    """Logistic regression on `scores` (scores, rows), with a free bias and weights of at least `floors`.

    The weights have a normal prior of that `centre` and `precision`.
    """
    means = np.average(scores, axis=1, weights=weights)
    regression = Regression(np.vstack([scores - means[:, None], np.ones(len(weights))]), is_positive, weights)
    precision, floors = np.pad(precision, (0, 1)) + 1e-9 * np.eye(len(centre) + 1), np.append(floors, _LOWEST_BIAS)
    base_logit = logit(np.average(is_positive, weights=weights))
    centre, current = np.append(centre, base_logit), np.append(floors[:-1].clip(0), base_logit)

    def penalty(coefficients: Floats) -> float:
        return float((coefficients - centre) @ precision @ (coefficients - centre) / 2)

    for _ in range(30):
        hessian, pull = regression.quadratic(current)
        factor = cholesky(hessian + precision)
        aim = solve_triangular(factor, pull + precision @ centre, trans="T")
        goal = floors + nnls(factor, aim - factor @ floors)[0]
        last, current = (
            current,
            regression.towards(current, goal, penalty),
        )
        if np.abs(current - last).max() < 1e-6:
            break
    return current[:-1], float(current[-1] - means @ current[:-1])


def _chosen(paths: Paths, candidates: list[int]) -> Floats:
    return np.array([path[candidate] for path, candidate in zip(paths, candidates, strict=True)], np.float64)


def _blended(blends: list[Blend], paths: list[Paths]) -> Floats:
    return np.column_stack([blend.logits(own) for blend, own in zip(blends, paths, strict=True)])


def _plain_coupling(classes: int) -> Layer:
    weights = np.eye(1) if classes == 2 else np.vstack([-np.ones(classes - 1), np.eye(classes - 1)])
    return Layer(weights, np.zeros(classes - 1))


def _fit_blend(paths: Paths, is_positive: Flags, weights: Floats, shares: Floats) -> Blend:
    """Weights are drawn towards `shares`, which matters when positives are few."""
    base_logit = logit(np.average(is_positive, weights=weights))
    candidates = [
        int(np.argmin([weights @ log_losses(own + base_logit, is_positive) for own in path])) for path in paths
    ]
    scores, count = _chosen(paths, candidates), len(paths)
    precision = _PULL_TOGETHER * (np.eye(count) - 1 / count) + _PULL_OF_TOTAL
    # The first member always keeps a little, so that even a model of next to nothing ranks its rows.
    floors = _MIN_WEIGHT * np.eye(count)[0]
    kept = np.ones(count, np.bool_)
    while True:
        found = np.zeros(count)
        found[kept], bias = fit_weights(
            scores[kept],
            is_positive,
            weights,
            centre=shares[kept],
            precision=precision[kept][:, kept],
            floors=floors[kept],
        )
        earns = (found >= _MIN_WEIGHT) | (floors > 0)
        if (found[~earns] == 0).all():
            return _Weighted(candidates, found, bias)
        kept = earns

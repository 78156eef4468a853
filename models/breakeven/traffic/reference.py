"""How each class scored on held-out rows, and how far new scores may stray from a mixture of the two by chance.

Scores are compared by the means of a few soft steps (sigmoids along the log-odds), and not by counts in bins: a model
of few distinct records has spikes, which a refit moves from bin to bin.

There are always two classes here. The negative one is all of a model's classes but the last.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.traffic.histogram import BIN_CENTRES, Histogram

NEGATIVE = 0
POSITIVE = 1

STEPS = 7
_OUTER_STEP_QUANTILES = (0.1, 0.93)  # of an even mixture of the classes
_MIN_STEP_SPAN = 1.5  # between the outer steps, in log-odds
_STEP_WIDTH = 1.6  # as a multiple of the spacing of the steps

_PSEUDO_ROWS = 30.0  # the model's own idea of a class counts for so many rows of it
_MIN_PRIOR = 1e-12

# Held-out scores come from fold models, and live ones from the model refitted on all rows. The gap between the two
# is taken as a random warp of the log-odds, whose variance is these parts of that between the folds.
_FOLD_SHAPED_WARP = 0.08
_SMOOTH_WARP = 0.07
_INDEPENDENT_WARP = 0.004  # at each step by itself
_SMOOTH_WARP_LENGTH_SCALE = 3.5  # in steps
_MIN_FOLD_WARP = 0.5  # a standard deviation between the folds, at one positive row; it falls with the root of the rows


@dataclass(frozen=True, kw_only=True)
class ReferenceDistribution:
    """The distribution of each class's held-out scores, against which new scores are compared.

    `contrast` is the difference between the classes' `step_means` with less noise, and is for weighing the steps.
    It leans on the model's calibration, so nothing is tested against it.
    """

    prior: float  # the mean held-out probability, so that unshifted rows show no shift
    effective_rows: Floats  # (classes,): Kish's effective sample size
    bin_shares: Floats  # (classes, bins)
    steps: Floats  # (steps, bins): the value of each step at each bin
    step_means: Floats  # (classes, steps)
    contrast: Floats  # (steps,)
    class_covariances: Floats  # (classes, steps, steps): of one row's step values
    slopes: Floats  # (classes, steps): the derivative of `step_means` by a shift in log-odds
    warp_covariance: Floats  # (steps, steps): of the refit's shift in log-odds

    @classmethod
    def from_out_of_fold(cls, out_of_fold: OutOfFoldPredictions) -> Self:
        """The reference of the model that made these predictions."""
        fold_counts = _count_by_fold(out_of_fold)
        effective_rows = _effective_rows(out_of_fold)
        class_counts = fold_counts.sum(axis=0)
        bin_shares = class_counts / class_counts.sum(axis=1, keepdims=True)
        shrunk_shares = _shrink_towards_model(bin_shares, class_counts.sum(axis=0), effective_rows)

        steps, step_derivatives = _place_steps(shrunk_shares.mean(axis=0))
        class_covariances = np.array([step_covariance(steps, shares) for shares in shrunk_shares])
        slopes = shrunk_shares @ step_derivatives.T
        covariances_of_means = class_covariances / effective_rows[:, None, None]
        fold_warp = _warp_between_folds(fold_counts, steps, covariances_of_means, slopes)

        mean_probability = np.average(out_of_fold.probabilities[:, -1], weights=out_of_fold.weights)
        return cls(
            prior=float(mean_probability.clip(_MIN_PRIOR, 1 - _MIN_PRIOR)),
            effective_rows=effective_rows,
            bin_shares=bin_shares,
            steps=steps,
            step_means=bin_shares @ steps.T,
            contrast=steps @ (shrunk_shares[POSITIVE] - shrunk_shares[NEGATIVE]),
            class_covariances=class_covariances,
            slopes=slopes,
            warp_covariance=_warp_of_refit(fold_warp, effective_rows.min()),
        )

    def mixture(self, prior: float) -> Floats:
        """The share of the scores that is expected in each bin at `prior`."""
        [weights] = mixing_weights(np.array([prior]))
        return np.asarray(weights @ self.bin_shares)

    def record_covariance(self, priors: Floats) -> Floats:
        """The covariance of one new record's step values at each prior, (priors, steps, steps)."""
        difference = self.step_means[POSITIVE] - self.step_means[NEGATIVE]
        within_classes = np.tensordot(mixing_weights(priors), self.class_covariances, 1)
        between_classes = (priors * (1 - priors))[:, None, None] * np.outer(difference, difference)
        return np.asarray(within_classes + between_classes)

    def error_covariance(self, class_weights: Floats) -> Floats:
        """The covariance of the error of `class_weights @ step_means` as a guide to the live model.

        `class_weights` is (mixtures, classes), and the result (mixtures, steps, steps). No traffic lessens this error.
        """
        from_labelled_rows = np.tensordot(np.square(class_weights) / self.effective_rows, self.class_covariances, 1)
        slopes = class_weights @ self.slopes
        from_refit = self.warp_covariance * slopes[:, :, None] * slopes[:, None, :]
        return np.asarray(from_labelled_rows + from_refit)


def mixing_weights(priors: Floats) -> Floats:
    """The share of each class at each prior, (priors, classes)."""
    return np.column_stack([1 - priors, priors])


def step_covariance(steps: Floats, bin_shares: Floats) -> Floats:
    """The covariance, (steps, steps), of the step values of one score that is drawn from `bin_shares`."""
    centred = steps - (steps @ bin_shares)[:, None]
    return np.asarray((centred * bin_shares) @ centred.T)


def _class_masks(out_of_fold: OutOfFoldPredictions) -> list[Flags]:
    """A mask of the negative rows, and one of the positive rows."""
    classes = out_of_fold.probabilities.shape[1]
    is_positive = out_of_fold.labels == classes - 1
    return [~is_positive, is_positive]


def _count_by_fold(out_of_fold: OutOfFoldPredictions) -> Floats:
    """The weight of the held-out rows by (fold, class, bin)."""
    scores = out_of_fold.probabilities[:, -1]
    class_masks = _class_masks(out_of_fold)
    fold_counts = []
    for fold in np.unique(out_of_fold.folds):
        class_counts = []
        for in_class in class_masks:
            rows = (out_of_fold.folds == fold) & in_class
            class_counts.append(Histogram.from_probabilities(scores[rows], out_of_fold.weights[rows]).counts)
        fold_counts.append(class_counts)
    return np.array(fold_counts)


def _effective_rows(out_of_fold: OutOfFoldPredictions) -> Floats:
    """For each class, how many rows of equal weight would tell as much as its weighted rows do."""
    sizes = []
    for in_class in _class_masks(out_of_fold):
        weights = out_of_fold.weights[in_class]
        sizes.append(weights.sum() ** 2 / np.square(weights).sum())
    return np.array(sizes)


def _shrink_towards_model(bin_shares: Floats, pooled_counts: Floats, effective_rows: Floats) -> Floats:
    """Draws each class's `bin_shares` towards those that the scores imply, if they are calibrated."""
    # A bin's rows are negative with probability 1 / (1 + exp(log-odds)), and positive with 1 / (1 + exp(-log-odds)).
    implied_shares = pooled_counts / (1 + np.exp([BIN_CENTRES, -BIN_CENTRES]))
    implied_shares /= implied_shares.sum(axis=1, keepdims=True)
    shrinkage = _PSEUDO_ROWS / (_PSEUDO_ROWS + effective_rows)
    return np.asarray(bin_shares + shrinkage[:, None] * (implied_shares - bin_shares))


def _place_steps(bin_shares: Floats) -> tuple[Floats, Floats]:
    """Evenly spaced steps from 0 to 1 across a distribution of scores, and their derivatives, each (steps, bins)."""
    low, high = BIN_CENTRES[np.searchsorted(np.cumsum(bin_shares), _OUTER_STEP_QUANTILES)]
    span = max(high - low, _MIN_STEP_SPAN)
    midpoints = (low + high) / 2 + span * np.linspace(-0.5, 0.5, STEPS)
    width = _STEP_WIDTH * span / (STEPS - 1)
    tanh = np.tanh((BIN_CENTRES - midpoints[:, None]) / width)
    steps = (1 + tanh) / 2
    derivatives = (1 - np.square(tanh)) / (2 * width)
    return steps, derivatives


def _warp_between_folds(fold_counts: Floats, steps: Floats, covariances_of_means: Floats, slopes: Floats) -> Floats:
    """The covariance of the folds' shifts in log-odds at each step, less what the sampling of their rows explains."""
    folds = len(fold_counts)
    if folds < 2:
        return np.zeros((STEPS, STEPS))
    sizes = fold_counts.sum(axis=2)  # (folds, classes)
    fold_shares = sizes.sum(axis=1) / sizes.sum()
    class_sizes = sizes.sum(axis=0)
    class_shares = class_sizes / class_sizes.sum()

    # Each fold is compared with what its own mix of classes would give, if every fold's model scored alike.
    bin_shares = fold_counts.sum(axis=0) / class_sizes[:, None]
    residuals = (fold_counts.sum(axis=1) - sizes @ bin_shares) @ steps.T / sizes.sum()
    between_folds = (residuals.T / np.maximum(fold_shares, 1e-12)) @ residuals / (folds - 1)
    sampling = np.tensordot(np.square(class_shares), covariances_of_means, 1)

    # Dividing by the slope turns step means into log-odds. A step that few rows stand near says little of the warp,
    # so the sampling variance keeps its slope away from 0.
    slope = np.sqrt(np.square(class_shares @ slopes) + np.diag(sampling)) + 1e-9
    return _nearest_positive_semidefinite(folds * (between_folds - sampling) / np.outer(slope, slope))


def _nearest_positive_semidefinite(matrix: Floats) -> Floats:
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return np.asarray((eigenvectors * eigenvalues.clip(min=0)) @ eigenvectors.T)


def _warp_of_refit(fold_warp: Floats, rarer_class_rows: float) -> Floats:
    """The covariance of the refit's shift in log-odds, from that between the folds.

    A few folds show only a few shapes of warp, so others of a like size are allowed for.
    """
    typical_variance = np.median(np.diag(fold_warp)) + _MIN_FOLD_WARP**2 / rarer_class_rows
    distances = np.subtract.outer(np.arange(STEPS), np.arange(STEPS))
    rbf_kernel = np.exp(-np.square(distances / _SMOOTH_WARP_LENGTH_SCALE) / 2)
    other_shapes = _SMOOTH_WARP * rbf_kernel + _INDEPENDENT_WARP * np.eye(STEPS)
    return np.asarray(_FOLD_SHAPED_WARP * fold_warp + typical_variance * other_shapes)

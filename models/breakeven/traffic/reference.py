"""How each class scored on held-out rows, and how far new scores may stray from a mixture of the two by chance.

Scores are compared by the means of a few soft steps (sigmoids along the log-odds), and not by counts in bins: a model
of few distinct records has spikes, which a refit moves from bin to bin.

There are always two classes here. The negative one is all of a model's classes but the last.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from msgspec import structs

from breakeven._base.arrays import Flags, Floats
from breakeven.decision.priors import reweight_to_priors
from breakeven.model.fitted import OutOfFoldPredictions, class_shares
from breakeven.traffic.histogram import BIN_CENTRES, Histogram
from breakeven.traffic.refit import positive_log_odds

NEGATIVE = 0
POSITIVE = 1

STEPS = 7
_OUTER_STEP_QUANTILES = (0.1, 0.93)  # of an even mixture of the classes
_MIN_STEP_SPAN = 1.5  # between the outer steps, in log-odds
_STEP_WIDTH = 1.6  # as a multiple of the spacing of the steps

_PSEUDO_ROWS = 30.0  # the model's own idea of a class counts for so many rows of it
_MIN_PRIOR = 1e-12


class _Gap(NamedTuple):
    """The variance of the refit's gap. The first three are shares of that between the folds."""

    fold_shaped: float
    smooth: float
    independent: float  # at each step by itself
    min_fold_warp: float  # a standard deviation between folds, at one positive row; it falls with the root of the rows


# Held-out scores come from fold models, and live ones from the model refitted on all rows. The gap between the two
# is taken as a random warp of the log-odds. Less of it is left where the final model's scale is known.
_WHOLE_GAP = _Gap(fold_shaped=0.08, smooth=0.07, independent=0.004, min_fold_warp=0.5)
_REMAINING_GAP = _Gap(fold_shaped=0.005, smooth=0.005, independent=0.0005, min_fold_warp=2.0)
_SMOOTH_WARP_LENGTH_SCALE = 3.5  # in steps
_SPIKE_WARP = 1.0  # one more independent share, for a model whose scores all fall in one bin
_OPTIMISM_WARP = 0.3  # a standard deviation, as a share of how much lower the final model scores its own negatives
# Periods are taken to differ only by what exceeds so many times the variance of sampling their rows.
_PERIOD_NOISE_MARGIN = 2.0


@dataclass(frozen=True, kw_only=True)
class ReferenceDistribution:
    """The distribution of each class's held-out scores, against which new scores are compared.

    `contrast` is the difference between the classes' `step_means` with less noise, and is for weighing the steps.
    It leans on the model's calibration, so nothing is tested against it.
    """

    prior: float  # the one that is expected before any new score is seen
    training_prior: float  # the one that the scores are calibrated to
    effective_rows: Floats  # (classes,): how many independent rows of equal weight would tell as much
    design_effect: float  # how many records tell as much as one independent record, as their entities repeat
    bin_shares: Floats  # (classes, bins)
    steps: Floats  # (steps, bins): the value of each step at each bin
    step_means: Floats  # (classes, steps)
    contrast: Floats  # (steps,)
    class_covariances: Floats  # (classes, steps, steps): of one row's step values
    slopes: Floats  # (classes, steps): the derivative of `step_means` by a shift in log-odds
    warp_covariance: Floats  # (steps, steps): of the refit's shift in log-odds

    @classmethod
    def from_out_of_fold(
        cls, out_of_fold: OutOfFoldPredictions, *, training_prior: float | None = None, priors: Floats | None = None
    ) -> Self:
        """The reference of the model that made these predictions, and is calibrated to `training_prior`.

        `priors` are the class shares that are expected live. Both default to those of the rows.
        """
        labels = out_of_fold.labels
        row_priors = class_shares(labels, out_of_fold.weights, out_of_fold.probabilities.shape[1])
        priors = row_priors if priors is None else priors
        training_prior = training_prior or float(row_priors[-1])
        # The negative classes are mixed as expected. The positive one keeps the share at which scores are calibrated.
        mix = np.append((1 - training_prior) * priors[:-1] / priors[:-1].sum(), training_prior)
        out_of_fold = structs.replace(out_of_fold, weights=reweight_to_priors(mix, labels, out_of_fold.weights))

        own_log_odds = positive_log_odds(out_of_fold.probabilities)
        scale = out_of_fold.final_scale
        log_odds, optimism = (own_log_odds, None) if scale is None else (scale.log_odds, scale.optimism)
        fold_counts = _count_by_fold(out_of_fold, log_odds)
        class_counts = fold_counts.sum(axis=0)
        bin_shares = class_counts / class_counts.sum(axis=1, keepdims=True)
        design_effects = _design_effects(out_of_fold, log_odds)
        effective_rows = _kish_rows(out_of_fold) / design_effects
        shrunk_shares = _shrink_towards_model(bin_shares, class_counts.sum(axis=0), effective_rows)

        steps, step_derivatives = _place_steps(shrunk_shares.mean(axis=0))
        class_covariances = np.array([step_covariance(steps, shares) for shares in shrunk_shares])
        slopes = shrunk_shares @ step_derivatives.T
        between_folds = partial(_warp_between_folds, steps, class_covariances / effective_rows[:, None, None], slopes)
        own_counts = _count_by_fold(out_of_fold, own_log_odds)
        warp_covariance = _warp_of_refit(between_folds(own_counts), own_counts, effective_rows.min(), optimism)
        if out_of_fold.periods is not None:  # a live period may differ as much as the past ones did
            warp_covariance += between_folds(fold_counts, noise_margin=_PERIOD_NOISE_MARGIN)

        return cls(
            prior=float(priors[-1].clip(_MIN_PRIOR, 1 - _MIN_PRIOR)),
            training_prior=training_prior,
            effective_rows=effective_rows,
            design_effect=float(design_effects[NEGATIVE]),
            bin_shares=bin_shares,
            steps=steps,
            step_means=bin_shares @ steps.T,
            contrast=steps @ (shrunk_shares[POSITIVE] - shrunk_shares[NEGATIVE]),
            class_covariances=class_covariances,
            slopes=slopes,
            warp_covariance=warp_covariance,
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
        return np.asarray(self.design_effect * (within_classes + between_classes))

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


def _count_by_fold(out_of_fold: OutOfFoldPredictions, log_odds: Floats) -> Floats:
    """The weight of the held-out rows by (fold, class, bin)."""
    scores = 1 / (1 + np.exp(-log_odds))
    class_masks = _class_masks(out_of_fold)
    fold_counts = []
    for fold in np.unique(out_of_fold.folds):
        class_counts = []
        for in_class in class_masks:
            rows = (out_of_fold.folds == fold) & in_class
            class_counts.append(Histogram.from_probabilities(scores[rows], out_of_fold.weights[rows]).counts)
        fold_counts.append(class_counts)
    return np.array(fold_counts)


def _kish_rows(out_of_fold: OutOfFoldPredictions) -> Floats:
    """For each class, how many rows of equal weight would tell as much as its weighted rows do."""
    sizes = []
    for in_class in _class_masks(out_of_fold):
        weights = out_of_fold.weights[in_class]
        sizes.append(weights.sum() ** 2 / np.square(weights).sum())
    return np.array(sizes)


def _design_effects(out_of_fold: OutOfFoldPredictions, log_odds: Floats) -> Floats:
    """For each class, how many times the variance of its mean score is that of independent rows."""
    effects = np.ones(2)
    if out_of_fold.groups is None:
        return effects
    for index, in_class in enumerate(_class_masks(out_of_fold)):
        weights = out_of_fold.weights[in_class]
        influences = weights * (log_odds[in_class] - np.average(log_odds[in_class], weights=weights))
        by_entity = np.bincount(out_of_fold.groups[in_class], influences)
        if influences.any():
            effects[index] = max(float(by_entity @ by_entity / (influences @ influences)), 1)
    return effects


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


def _warp_between_folds(
    steps: Floats, covariances_of_means: Floats, slopes: Floats, fold_counts: Floats, noise_margin: float = 1.0
) -> Floats:
    """The covariance of the folds' shifts in log-odds at each step, less what the sampling of their rows explains."""
    folds = len(fold_counts)
    if folds < 2:
        return np.zeros((STEPS, STEPS))
    sizes = fold_counts.sum(axis=2)  # (folds, classes)
    fold_shares = sizes.sum(axis=1) / sizes.sum()
    class_sizes = sizes.sum(axis=0)
    class_mix = class_sizes / class_sizes.sum()

    # Each fold is compared with what its own mix of classes would give, if every fold's model scored alike.
    bin_shares = fold_counts.sum(axis=0) / class_sizes[:, None]
    residuals = (fold_counts.sum(axis=1) - sizes @ bin_shares) @ steps.T / sizes.sum()
    between_folds = (residuals.T / np.maximum(fold_shares, 1e-12)) @ residuals / (folds - 1)
    sampling = np.tensordot(np.square(class_mix), covariances_of_means, 1)

    # Dividing by the slope turns step means into log-odds. A step that few rows stand near says little of the warp,
    # so the sampling variance keeps its slope away from 0.
    slope = np.sqrt(np.square(class_mix @ slopes) + np.diag(sampling)) + 1e-9
    return _nearest_positive_semidefinite(folds * (between_folds - noise_margin * sampling) / np.outer(slope, slope))


def _nearest_positive_semidefinite(matrix: Floats) -> Floats:
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return np.asarray((eigenvectors * eigenvalues.clip(min=0)) @ eigenvectors.T)


def _warp_of_refit(fold_warp: Floats, fold_counts: Floats, rarer_class_rows: float, optimism: float | None) -> Floats:
    """The covariance of the refit's shift in log-odds, from that between the folds.

    A few folds show only a few shapes of warp, so others of a like size are allowed for.
    `optimism` is None if the final model's scale is not known.
    """
    gap = _WHOLE_GAP if optimism is None else _REMAINING_GAP
    typical_variance = np.median(np.diag(fold_warp)) + gap.min_fold_warp**2 / rarer_class_rows
    if optimism is not None:  # the better the final model knows its rows, the less they say of its scale
        typical_variance += (_OPTIMISM_WARP * optimism) ** 2 / gap.smooth

    # Where many rows share one score, as in a tree's leaf, a refit splits them otherwise, and no warp describes that.
    counts = fold_counts.sum(axis=1)
    same_bin_chance = np.mean(np.square(counts).sum(axis=1) / np.square(counts.sum(axis=1)))
    independent = gap.independent + _SPIKE_WARP * same_bin_chance**2

    distances = np.subtract.outer(np.arange(STEPS), np.arange(STEPS))
    rbf_kernel = np.exp(-np.square(distances / _SMOOTH_WARP_LENGTH_SCALE) / 2)
    other_shapes = gap.smooth * rbf_kernel + independent * np.eye(STEPS)
    return np.asarray(gap.fold_shaped * fold_warp + typical_variance * other_shapes)

"""Stacking: learns from the base learners' out-of-fold scores how to combine them. This is also the calibration.

Each target class has a *blend*, which gives its log-odds against the rest. A linear *coupling* joins the blends.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.form import Layer
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, StoredScore
from breakeven.training.base_learners.logistic_loss import fit_bounded_logistic, log_losses
from breakeven.training.labels import target_classes

# The scores that one target class's base learners give to the same rows: for each, an array (candidates, rows).
LearnerScores = list[Floats]

# Precisions of the normal prior on a blend's weights: of their differences from their prior shares, and of their sum.
_DIFFERENCE_PRECISION = 10.0
_TOTAL_PRECISION = 4.0
# A base learner that would weigh less than this is dropped.
_MIN_WEIGHT = 0.02
# With fewer out-of-fold rows of some class, nothing is fitted, and the prior shares are shrunk by this factor.
_MIN_ROWS_PER_CLASS = 3
_UNFITTED_SHRINKAGE = 0.8


class Blend(Protocol):
    """Turns the base learners' scores into one class's log-odds against the rest."""

    @property
    def bias(self) -> float: ...

    def logits(self, scores: LearnerScores, /) -> Floats:
        """Returns the calibrated log-odds, (rows,)."""

    def uncorrected(self, scores: LearnerScores, /) -> Floats:
        """Returns the log-odds that the method would give if its bias were not corrected, (rows,)."""

    def terms(self, estimators: list[Estimator], index_column: ColumnIndexer, /) -> list[tuple[float, StoredScore]]:
        """Returns stored scores, each with a weight, whose weighted sum plus `bias` is the calibrated log-odds."""


@dataclass(frozen=True)
class OutOfFoldScores:
    """One class's out-of-fold scores, with the labels of those rows that a blend may be fitted on."""

    scores: LearnerScores  # of all held-out rows
    is_used: Flags  # marks those whose labels are given
    is_positive: Flags  # for each marked row
    weights: Floats  # for each marked row
    prior: float  # the class's share of the training rows
    has_enough_rows: bool  # whether the marked rows have enough of every class to fit on

    def used_scores(self) -> LearnerScores:
        """Returns the scores of the rows whose labels are given."""
        return [learner_scores[:, self.is_used] for learner_scores in self.scores]


@dataclass(frozen=True)
class Stack:
    """A blend for each target class, and the layer that maps them to each later class's log-odds against the first."""

    blends: list[Blend]
    coupling: Layer

    def logits(self, scores_by_target: list[LearnerScores]) -> Floats:
        """Returns the calibrated logits, (rows, classes)."""
        blended = _apply_blends(self.blends, scores_by_target)
        return _with_first_class(blended @ self.coupling.weights + self.coupling.bias)

    def uncorrected(self, scores_by_target: list[LearnerScores]) -> Floats:
        """Returns the logits before the method's bias is corrected, (rows, classes)."""
        blended = np.column_stack(
            [blend.uncorrected(scores) for blend, scores in zip(self.blends, scores_by_target, strict=True)]
        )
        n_classes = len(self.coupling.bias) + 1
        return _with_first_class(blended @ _unfitted_coupling(n_classes).weights)


def fit_stack(
    scores_by_target: list[LearnerScores],
    is_used: Flags,
    labels: Ints,
    weights: Floats,
    priors: Floats,
    fit_blend: Callable[[OutOfFoldScores], Blend],
) -> Stack:
    """Fits a stack on the out-of-fold scores of the rows that `is_used` marks.

    `labels` and `weights` have an entry for each marked row. Where these rows are too few to fit on, the class `priors`
    set the level.
    """
    n_classes = len(priors)
    has_enough = bool(np.bincount(labels, minlength=n_classes).min() >= _MIN_ROWS_PER_CLASS)
    out_of_fold_by_target = [
        OutOfFoldScores(scores, is_used, labels == target, weights, priors[target], has_enough)
        for scores, target in zip(scores_by_target, target_classes(n_classes), strict=True)
    ]
    blends = [fit_blend(out_of_fold) for out_of_fold in out_of_fold_by_target]
    if n_classes == 2 or not has_enough:
        return Stack(blends, _unfitted_coupling(n_classes))

    blended = _apply_blends(blends, [out_of_fold.used_scores() for out_of_fold in out_of_fold_by_target])
    multinomial = LogisticRegression(solver="newton-cholesky").fit(blended, labels, sample_weight=weights)
    weights_against_first = multinomial.coef_[1:] - multinomial.coef_[0]
    bias_against_first = multinomial.intercept_[1:] - multinomial.intercept_[0]
    return Stack(blends, Layer(weights_against_first.T, bias_against_first))


def _apply_blends(blends: list[Blend], scores_by_target: list[LearnerScores]) -> Floats:
    """Returns each target class's log-odds against the rest, (rows, targets)."""
    return np.column_stack([blend.logits(scores) for blend, scores in zip(blends, scores_by_target, strict=True)])


def _with_first_class(log_odds: Floats) -> Floats:
    """Puts a column of zeros, the first class's log-odds against itself, before those of the later classes."""
    return np.pad(log_odds, ((0, 0), (1, 0)))


def _unfitted_coupling(n_classes: int) -> Layer:
    """The coupling that takes the blends as they are: each later class's blend, less the first's if it has one."""
    weights = np.eye(n_classes - 1)
    if n_classes > 2:
        weights = np.vstack([-np.ones(n_classes - 1), weights])
    return Layer(weights, np.zeros(n_classes - 1))


@dataclass(frozen=True)
class _WeightedSum:
    """A `Blend` that takes one candidate of each base learner, and adds them up with weights."""

    candidates: list[int]
    weights: Floats
    bias: float

    def logits(self, scores: LearnerScores) -> Floats:
        return np.asarray(self.weights @ _select_candidates(scores, self.candidates) + self.bias)

    def uncorrected(self, scores: LearnerScores) -> Floats:
        """The same as `logits`: these base learners have no bias to correct."""
        return self.logits(scores)

    def terms(self, estimators: list[Estimator], index_column: ColumnIndexer) -> list[tuple[float, StoredScore]]:
        """Base learners without weight are left out, and so are the columns that only they read."""
        terms = []
        for estimator, candidate, weight in zip(estimators, self.candidates, self.weights, strict=True):
            if weight > 0:
                terms.append((weight, estimator.stored(candidate, index_column)))
        return terms


def fit_weighted_blend(out_of_fold: OutOfFoldScores, shares: Floats) -> Blend:
    """Fits a weighted sum of base learners whose scores are log-odds already.

    The weights are drawn towards the prior `shares`, which matters when positives are few.
    """
    if not out_of_fold.has_enough_rows:
        middle_candidates = [len(learner_scores) // 2 for learner_scores in out_of_fold.scores]
        return _WeightedSum(middle_candidates, _UNFITTED_SHRINKAGE * shares, float(logit(out_of_fold.prior)))

    scores = out_of_fold.used_scores()
    is_positive = out_of_fold.is_positive
    row_weights = out_of_fold.weights
    candidates = [_best_candidate(learner_scores, is_positive, row_weights) for learner_scores in scores]
    weights, bias = _fit_sparse_weights(_select_candidates(scores, candidates), is_positive, row_weights, shares)
    return _WeightedSum(candidates, weights, bias)


def _best_candidate(learner_scores: Floats, is_positive: Flags, weights: Floats) -> int:
    """Returns the index of the candidate with the lowest log loss."""
    base_logit = logit(np.average(is_positive, weights=weights))
    losses = [weights @ log_losses(scores + base_logit, is_positive) for scores in learner_scores]
    return int(np.argmin(losses))


def _select_candidates(scores: LearnerScores, candidates: list[int]) -> Floats:
    """Returns the scores of one candidate of each base learner, (learners, rows)."""
    selected = [learner_scores[candidate] for learner_scores, candidate in zip(scores, candidates, strict=True)]
    return np.array(selected, np.float64)


def _fit_sparse_weights(scores: Floats, is_positive: Flags, weights: Floats, shares: Floats) -> tuple[Floats, float]:
    """Fits the learners' weights and a bias, and fits again without those that weigh next to nothing."""
    n_learners = len(scores)
    precision = _DIFFERENCE_PRECISION * (np.eye(n_learners) - 1 / n_learners) + _TOTAL_PRECISION
    # The first base learner always keeps a little weight, so that even a model of next to nothing ranks its rows.
    floors = np.zeros(n_learners)
    floors[0] = _MIN_WEIGHT
    is_kept = np.ones(n_learners, np.bool_)
    while True:
        kept_weights, bias = fit_bounded_logistic(
            scores[is_kept],
            is_positive,
            weights,
            centre=shares[is_kept],
            precision=precision[is_kept][:, is_kept],
            floors=floors[is_kept],
        )
        learner_weights = np.zeros(n_learners)
        learner_weights[is_kept] = kept_weights
        is_kept = (learner_weights >= _MIN_WEIGHT) | (floors > 0)
        if (learner_weights[~is_kept] == 0).all():
            return learner_weights, bias

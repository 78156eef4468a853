"""A logistic regression on n-grams, whose penalty is chosen by cross-validation within its own training rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import logit

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.coarsening import MIN_SHARED_ROWS
from breakeven.model.form import TextModel
from breakeven.training.base_learners.logistic_loss import fit_bounded_logistic, log_losses
from breakeven.training.text.kernels import Lanes, fit_lanes, sum_by_column, sum_by_row
from breakeven.training.text.ngrams import NgramMatrix

INNER_FOLDS = 7  # with the fit on all rows, a vector of eight lanes

_EPOCHS = 4
_WORD_VARIANCE = 4.0  # of a word or a pair of words, against 1 for a run of characters
_RATIO_FLOOR = 0.05
# Text is used only if it lowers the cross-validated log loss, summed over the rows, by this much. Of columns of noise,
# a few in a hundred do.
_MIN_GAIN = 4.0


class _Penalty(NamedTuple):
    """The prior of the weights: their mean variance, and whether n-grams that lean to one class get more of it.

    That weighting is by naive Bayes' log-count ratio (Wang and Manning 2012). It pays where few words matter.
    """

    variance: float
    favours_leaning: bool


_PENALTIES = (_Penalty(0.5, True), _Penalty(2.5, True), _Penalty(12.0, True), _Penalty(64.0, False))


@dataclass(frozen=True)
class TextProblem:
    """The rows of a matrix, labelled for one class against the rest."""

    matrix: NgramMatrix
    is_positive: Flags
    weights: Floats
    inner_folds: Ints


class TextFit(NamedTuple):
    """A model of all the problem's rows, and each row's score by a model of the other inner folds."""

    model: TextModel
    cross_fitted: Floats


def fit_text_model(problem: TextProblem, rng: Generator) -> TextFit:
    """Fits every penalty on every inner fold, and keeps the best. If text does not help, every score is 0."""
    matrix = problem.matrix
    n_rows = len(problem.weights)
    no_fit = TextFit(TextModel(), np.zeros(n_rows))
    if len(matrix.keys) == 0 or np.bincount(problem.is_positive, minlength=2).min() == 0:
        return no_fit

    # The last lane of each penalty leaves no fold out.
    is_in_lane = problem.inner_folds[:, None] != np.arange(INNER_FOLDS + 1)
    row_weights = (is_in_lane * problem.weights[:, None]).astype(np.float32)
    offset = float(logit(np.average(problem.is_positive, weights=problem.weights)))
    weights = fit_lanes(
        matrix.columns,
        matrix.spans,
        matrix.scales,
        problem.is_positive,
        np.tile(row_weights, len(_PENALTIES)),
        _prior_variances(problem, row_weights),
        offset,
        np.concatenate([rng.permutation(n_rows) for _ in range(_EPOCHS)]),
    )
    sums = sum_by_row(matrix.columns, matrix.spans, weights).reshape(n_rows, len(_PENALTIES), -1)
    scores = sums[np.arange(n_rows), :, problem.inner_folds].T * matrix.scales  # (penalties, rows)

    gains = [_gain(each, problem.is_positive, problem.weights) for each in scores]
    best = int(np.argmax(gains))
    if gains[best] < _MIN_GAIN:
        return no_fit
    best_weights = weights.reshape(len(weights), len(_PENALTIES), -1)[:, best, -1]
    has_weight = best_weights != 0
    return TextFit(TextModel.from_arrays(matrix.keys[has_weight], best_weights[has_weight]), scores[best])


def _prior_variances(problem: TextProblem, row_weights: Lanes) -> Lanes:
    """Each weight's variance, (n-grams, lanes), from its lane's rows alone. It is 0 for an n-gram of too few."""
    matrix = problem.matrix
    is_positive = problem.is_positive[:, None]
    by_row = np.hstack([row_weights > 0, row_weights * is_positive, row_weights * ~is_positive], dtype=np.float32)
    rows, positives, negatives = np.hsplit(sum_by_column(matrix.columns, matrix.spans, by_row, len(matrix.keys)), 3)

    is_word = matrix.keys[:, None] % 2 == 1
    plain = np.where(is_word, _WORD_VARIANCE, 1.0) * (rows >= MIN_SHARED_ROWS)
    # One row of the smaller class, and as many of the other as go with it, draw each ratio towards 0.
    totals = np.array([positives.sum(axis=0), negatives.sum(axis=0)]) + 1
    extra_positives, extra_negatives = totals / totals.min(axis=0)
    ratios = np.log((positives / extra_positives + 1) / (negatives / extra_negatives + 1))
    leaning = plain * (ratios**2 + _RATIO_FLOOR)

    variances = []
    for penalty in _PENALTIES:
        shape = leaning if penalty.favours_leaning else plain
        mean = ((shape * rows).sum(axis=0) + 1) / (rows.sum(axis=0) + 1)
        variances.append((penalty.variance / mean * shape).astype(np.float32))
    return np.hstack(variances)


def _gain(scores: Floats, is_positive: Flags, weights: Floats) -> float:
    """By how much the scores lower the summed log loss, once they are scaled and shifted as fits best."""
    weights = weights * weights.sum() / (weights @ weights)  # they add up to the effective number of rows
    slopes, bias = fit_bounded_logistic(
        scores[None], is_positive, weights, centre=np.ones(1), precision=np.full((1, 1), 0.01), floors=np.zeros(1)
    )
    constant = np.full(len(scores), logit(np.average(is_positive, weights=weights)))
    return float(weights @ (log_losses(constant, is_positive) - log_losses(slopes[0] * scores + bias, is_positive)))

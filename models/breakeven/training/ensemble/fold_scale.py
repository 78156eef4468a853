"""Brings the scores of forward folds to the final model's scale.

A fold that learned from fewer rows is less sure, so fewer of its scores pass a cut than the final model's will. Each
fold's logits are stretched to spread as the final model's do on the same rows. That changes no ranking within a fold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from breakeven._base.arrays import Floats, Ints
from breakeven._base.logits import softmax
from breakeven.training.validation.sample import TrainingSample

_MAX_ROWS_PER_FOLD = 4_000  # that the final model scores
_MAX_SEEN_ROWS = 8_000
_MIN_SPREAD = 1e-6  # scores with less are constant
_MAX_STRETCH = 1.5
_LEVEL_STEPS = 20


class SeenLogits(NamedTuple):
    """The last fold's logits on some of its own training `rows`, which the final model has learned too."""

    rows: Ints
    logits: Floats


def choose_seen_rows(sample: TrainingSample) -> Ints:
    """The rows for `SeenLogits`. There are none unless the folds run forward."""
    if sample.times is None:
        return np.empty(0, np.int64)
    rows = np.flatnonzero(sample.folds[-1].is_training)
    return rows[:: 1 + len(rows) // _MAX_SEEN_ROWS]


def stretch_to_final_scale(
    logits_by_fold: list[Floats],
    final_logits: Callable[[Floats], Floats],
    sample: TrainingSample,
    seen: SeenLogits | None = None,
) -> list[Floats]:
    """Each fold's held-out logits, spread as widely as the final model's will be on new rows.

    A model with a rate for each entity scores a row partly by that row's own label, more than `_estimate_shrinkage`
    can take off. It needs `seen`: on those rows the last fold has the same advantage, so the two compare fairly.
    """
    if sample.times is None:
        return logits_by_fold
    rows_by_fold, final_by_fold, spreads = [], [], []
    for fold, logits in zip(sample.folds, logits_by_fold, strict=True):
        step = 1 + len(logits) // _MAX_ROWS_PER_FOLD
        rows = np.flatnonzero(fold.is_held_out)[::step]
        final = final_logits(sample.rows[rows])
        rows_by_fold.append(rows)
        final_by_fold.append(final)
        spreads.append([_measure_spread(each, sample.weights[rows]) for each in (logits[::step], final)])
    if np.min(spreads) < _MIN_SPREAD:
        return logits_by_fold

    fold_spreads, final_spreads = np.transpose(spreads)
    factors = final_spreads / fold_spreads
    if seen is None:
        rows = np.concatenate(rows_by_fold)
        factors *= _estimate_shrinkage(np.concatenate(final_by_fold), sample.codes[rows], sample.weights[rows])
    else:
        factors *= _measure_last_factor(seen, final_logits(sample.rows[seen.rows]), sample) / factors[-1]
    factors = factors.clip(1 / _MAX_STRETCH, _MAX_STRETCH)
    return [
        _stretch(logits, sample.weights[fold.is_held_out], factor)
        for fold, logits, factor in zip(sample.folds, logits_by_fold, factors, strict=True)
    ]


def _measure_last_factor(seen: SeenLogits, final_logits: Floats, sample: TrainingSample) -> float:
    """How much more widely the final model's logits spread than the last fold's, on rows that both have learned."""
    labels = sample.codes[seen.rows]
    weights = sample.weights[seen.rows]
    final_spread, fold_spread = (
        _measure_spread(logits, weights) * _estimate_shrinkage(logits, labels, weights)
        for logits in (final_logits, seen.logits)
    )
    return final_spread / max(fold_spread, _MIN_SPREAD)


def _estimate_shrinkage(logits: Floats, labels: Ints, weights: Floats) -> float:
    """The share of their spread that a model's logits on its own training rows would keep on new rows.

    Learning from a row pulls its logits towards its label. On new rows, calibrated logits are uncorrelated with their
    residuals, so the slope of one on the other measures that pull, and it is taken off again.
    """
    residuals = np.eye(logits.shape[1])[labels] - softmax(logits)
    residuals -= np.average(residuals, axis=0, weights=weights)
    pull = weights @ (residuals * logits).sum(axis=1) / (weights @ np.square(residuals).sum(axis=1) + _MIN_SPREAD)
    spread = max(_measure_spread(logits, weights), _MIN_SPREAD)
    return _measure_spread(logits - max(pull, 0) * residuals, weights) / spread


def _measure_spread(logits: Floats, weights: Floats) -> float:
    """The root of the information that scores claim about the class. It is about proportional to their scale."""
    probabilities = softmax(logits)
    shares = np.average(probabilities, axis=0, weights=weights)
    information = np.average(rel_entr(probabilities, shares).sum(axis=1), weights=weights)
    return float(np.sqrt(max(information, 0)))


def _stretch(logits: Floats, weights: Floats, factor: float) -> Floats:
    """Multiplies logits by `factor`, and shifts them so that each class keeps its mean probability."""
    shares = np.average(softmax(logits), axis=0, weights=weights)
    stretched = factor * logits
    for _ in range(_LEVEL_STEPS):
        stretched += np.log(shares / np.average(softmax(stretched), axis=0, weights=weights))
    return stretched

"""Brings the scores of forward folds to the final model's scale.

A fold that learned from fewer rows is less sure, so fewer of its scores pass a cut than the final model's will. How
fast scores spread as rows are added is measured across the folds, and each fold's logits are stretched by what it
lacks. That changes no ranking within a fold, and reads no label.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import rel_entr

from breakeven._base.arrays import Floats
from breakeven._base.logits import softmax
from breakeven.training.validation.sample import TrainingSample

_MIN_FOLDS = 3
_MAX_ROWS_PER_FOLD = 4_000  # that the final model scores
_MIN_SPREAD = 1e-6  # scores with less are constant
_RIDGE = 0.02  # Folds of nearly equal sizes say nothing of what more rows would do.
_MAX_STRETCH = 1.5
_LEVEL_STEPS = 20


def stretch_to_final_scale(
    logits_by_fold: list[Floats], final_logits: Callable[[Floats], Floats], sample: TrainingSample
) -> list[Floats]:
    """Each fold's held-out logits, spread as widely as the final model's will be on new rows.

    The final model has seen these rows, which widens its scores alike in every fold. So only how the ratio of the two
    spreads falls from fold to fold counts, and not its level.
    """
    if sample.times is None or len(sample.folds) < _MIN_FOLDS:
        return logits_by_fold
    spreads = []
    for fold, logits in zip(sample.folds, logits_by_fold, strict=True):
        step = 1 + len(logits) // _MAX_ROWS_PER_FOLD
        rows = np.flatnonzero(fold.is_held_out)[::step]
        weights = sample.weights[rows]
        spreads.append([_measure_spread(each, weights) for each in (logits[::step], final_logits(sample.rows[rows]))])
    if np.min(spreads) < _MIN_SPREAD:
        return logits_by_fold

    fold_spreads, final_spreads = np.transpose(spreads)
    log_growths = np.log([len(sample.rows) / np.count_nonzero(fold.is_training) for fold in sample.folds])
    centred = log_growths - log_growths.mean()
    slope = centred @ np.log(final_spreads / fold_spreads) / (centred @ centred + _RIDGE)
    factors = np.exp(max(slope, 0) * log_growths).clip(max=_MAX_STRETCH)
    return [
        _stretch(logits, sample.weights[fold.is_held_out], factor)
        for fold, logits, factor in zip(sample.folds, logits_by_fold, factors, strict=True)
    ]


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

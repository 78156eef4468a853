"""Puts held-out scores, which come from the folds' models, on the scale of the model that was fitted on all rows.

That model has seen the rows, so it ranks them too well. But unless it memorises them, it spreads its scores over them
much as it will over new rows. So each fold keeps its own ranking, and takes the quantiles of the final model.
"""

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.fitted import FinalScale, OutOfFoldPredictions

_KNOTS = 25
_TAIL_ROWS = 10  # lie beyond each outer knot, and move as it does
_MAX_TAIL_SHARE = 0.2
_MIN_PROBABILITY = 1e-15
_KNOT_DECIMALS = 3  # a quantile can be one row's score, which must not be kept exactly


def positive_log_odds(probabilities: Floats) -> Floats:
    """The log-odds of the last class against the others, from probabilities (rows, classes)."""
    positive = probabilities[:, -1].clip(min=_MIN_PROBABILITY)
    others = probabilities[:, :-1].sum(axis=1).clip(min=_MIN_PROBABILITY)
    return np.asarray(np.log(positive / others))


def measure_final_scale(out_of_fold: OutOfFoldPredictions, final_log_odds: Floats) -> FinalScale:
    """`final_log_odds` are what the final model gives to the rows of `out_of_fold`."""
    log_odds = positive_log_odds(out_of_fold.probabilities)
    for fold in np.unique(out_of_fold.folds):
        in_fold = out_of_fold.folds == fold
        log_odds[in_fold] = _match_quantiles(log_odds[in_fold], final_log_odds[in_fold])
    is_negative = out_of_fold.labels < out_of_fold.probabilities.shape[1] - 1
    return FinalScale(log_odds, optimism=float(np.mean((log_odds - final_log_odds)[is_negative])))


def _match_quantiles(scores: Floats, target: Floats) -> Floats:
    """Moves `scores` by a rising map that gives them the quantiles of `target`. The knots crowd towards the tails."""
    tail_share = min(_TAIL_ROWS / len(scores), _MAX_TAIL_SHARE)
    levels = 1 / (1 + (1 / tail_share - 1) ** np.linspace(1, -1, _KNOTS))
    knots, knot_of_level = np.unique(np.quantile(scores, levels), return_inverse=True)
    # Rows with one score stay together, so the levels that they span share a knot.
    moved_knots = np.bincount(knot_of_level, np.quantile(target, levels)) / np.bincount(knot_of_level)
    return np.asarray(scores + np.interp(scores, knots, moved_knots.round(_KNOT_DECIMALS) - knots))

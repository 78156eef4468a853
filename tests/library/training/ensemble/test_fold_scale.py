from types import SimpleNamespace

import numpy as np
import pytest

from breakeven._base.logits import softmax
from breakeven.training.ensemble.fold_scale import stretch_to_final_scale
from breakeven.training.validation.folds import Fold

ROWS = 24_000


def logits_at(signal, scale):
    return np.column_stack([np.zeros(len(signal)), scale * signal - 3])


@pytest.mark.parametrize("exponent", [0.0, 0.2])
def test_folds_get_the_scale_that_the_final_model_has_on_new_rows(exponent):
    signal = np.random.default_rng(0).normal(size=ROWS)
    periods = np.arange(ROWS) * 6 // ROWS
    folds = [Fold(is_training=periods < period, is_held_out=periods == period) for period in range(1, 6)]
    sample = SimpleNamespace(rows=signal[:, None], weights=np.ones(ROWS), times=periods, folds=folds)
    by_fold = [logits_at(signal[fold.is_held_out], fold.is_training.mean() ** exponent) for fold in folds]

    # On the rows that it has seen, the final model is surer than the scale of 1 that it has on new ones.
    stretched = stretch_to_final_scale(by_fold, lambda rows: logits_at(rows[:, 0], 1.3), sample)
    for before, after in zip(by_fold, stretched, strict=True):
        assert np.diff(after).std() == pytest.approx(1, abs=0.07)
        assert softmax(after).mean(axis=0) == pytest.approx(softmax(before).mean(axis=0))

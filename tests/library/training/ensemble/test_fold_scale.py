from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from breakeven._base.logits import softmax
from breakeven.training.ensemble.fold_scale import stretch_to_final_scale
from breakeven.training.validation.folds import Fold

ROWS = 24_000


def as_logits(log_odds):
    return np.column_stack([np.zeros(len(log_odds)), log_odds])


@pytest.mark.parametrize("pull", [0.0, 1.5])
@pytest.mark.parametrize("scales", [(0.7, 0.8, 0.9, 0.95, 1.0), (0.8, 0.8, 0.8, 0.8, 0.8), (1.2, 0.9, 1.2, 0.9, 0.7)])
def test_folds_get_the_scale_that_the_final_model_has_on_new_rows(scales, pull):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=ROWS)
    labels = (rng.random(ROWS) < expit(signal - 3)).astype(int)
    periods = np.arange(ROWS) * 6 // ROWS
    folds = [Fold(is_training=periods < period, is_held_out=periods == period) for period in range(1, 6)]
    by_fold = [
        as_logits(scale * signal[fold.is_held_out] - 2.5 - scale**2 / 2)
        for fold, scale in zip(folds, scales, strict=True)
    ]
    # The final model's scale is 1 on new rows. Each row that it has seen is pulled towards its own label.
    on_seen_rows = signal - 3 + pull * (labels - expit(signal - 3))
    sample = SimpleNamespace(rows=on_seen_rows, codes=labels, weights=np.ones(ROWS), times=periods, folds=folds)

    stretched = stretch_to_final_scale(by_fold, as_logits, sample)
    for before, after in zip(by_fold, stretched, strict=True):
        assert np.diff(after).std() == pytest.approx(1, abs=0.1)
        assert softmax(after).mean(axis=0) == pytest.approx(softmax(before).mean(axis=0))

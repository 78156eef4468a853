"""Measures what history adds: the savings on the same held-out rows, with it and without."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from msgspec import structs

from breakeven.model.fitted import FittedModel, HistoryGain
from breakeven.training.ensemble.fit_result import FitResult, collect_out_of_fold
from breakeven.training.ensemble.level import level_for_later_rows
from breakeven.training.options import TrainingOptions
from breakeven.training.savings import compare_savings
from breakeven.training.validation.folds import Fold, can_train
from breakeven.training.validation.sample import TrainingSample


def measure_gain(
    fitted: FittedModel,
    sample: TrainingSample,
    plain: TrainingSample | None,
    fit: Callable[[TrainingSample], FitResult],
    options: TrainingOptions,
) -> HistoryGain:
    """`fitted` was trained on `sample`. With no `plain` sample, a constant stands for no history."""
    if plain is None:
        constant = np.tile(fitted.training_priors, (len(fitted.evidence.rows), 1))
        predictions = structs.replace(fitted.evidence, probabilities=constant)
    else:
        plain = replace(plain, folds=[_with_gap_of(plain, fold, sample) for fold in sample.folds])
        fit_result = fit(plain)
        plain = replace(plain, level_shift=level_for_later_rows(fit_result, plain))
        predictions = collect_out_of_fold(fit_result, plain)
    return HistoryGain(*compare_savings(fitted, predictions, options.prior))


def _with_gap_of(plain: TrainingSample, fold: Fold, sample: TrainingSample) -> Fold:
    """Holds out the same rows. Without history the gap may be longer, since what a model knows then goes stale."""
    is_held_out = np.isin(plain.labels.rows, sample.labels.rows[fold.is_held_out])
    times = np.asarray(plain.times)
    start = times[is_held_out].min()
    aged = Fold(times < start - plain.delay, is_held_out)
    return aged if can_train(aged, plain.codes) else Fold(times < start - sample.delay, is_held_out)

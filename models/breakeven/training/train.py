"""Trains a calibrated model on a labelled table, and measures it by its out-of-fold predictions."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from breakeven._base.arrays import Floats
from breakeven._base.logits import softmax
from breakeven.decision.priors import class_priors, shifted, weights_under
from breakeven.errors import quote
from breakeven.evaluation.intervals import metric_intervals
from breakeven.evaluation.metrics import probability_metrics
from breakeven.model.fitted import Fitted, OutOfFoldPredictions, class_shares
from breakeven.model.form import Model
from breakeven.tables.table import Table
from breakeven.training.calibration import calibrate_column, calibrate_model
from breakeven.training.catalog.registry import NATURAL, strategy_for
from breakeven.training.ensemble import fit_ensemble
from breakeven.training.features import choose_features, left_out_warnings
from breakeven.training.fit_result import FitResult, check_stored_form
from breakeven.training.folds import held_in
from breakeven.training.leaks import leak_warnings
from breakeven.training.options import TrainingOptions, labels_of
from breakeven.training.rule_learners.rule_set import described
from breakeven.training.sample import TrainingSample
from breakeven.training.strategies.method import method_for

# Is told the share of the work that is done, and the name of the stage.
Progress = Callable[[float, str], None]

# A class with no more rows than this gets a warning.
_FEW_ROWS = 50
# So does an out-of-fold log loss of this many times that of a constant prediction.
_BAD_LOG_LOSS_RATIO = 1.25


def silent(share: float, stage: str) -> None:
    """A `Progress` that reports nothing."""


def train(table: Table, options: TrainingOptions, *, cores: int = 1, progress: Progress = silent) -> Fitted:
    """Fits and calibrates a model, or with `options.score_column` only calibrates that column.

    The same table and options give the same result, whatever `cores` is. `progress` may be called from other
    threads, one at a time.
    """
    progress(0.0, "reading")
    options = options.named_as_in(table.columns)
    labels = labels_of(table, options)
    strategy_for(options, labels.classes)  # refuses a wrong strategy before any slow work
    features, left_out = choose_features(table, labels.rows, options)

    def report_fitting(share: float) -> None:
        progress(0.05 + 0.85 * share, "fitting")

    warnings: list[str] = []
    with threadpool_limits(1):
        sample = TrainingSample.of(table, features, labels, options)
        report_fitting(0.0)
        if options.score_column is not None:
            fit_result = calibrate_column(sample)
        else:
            fit_result = fit_ensemble(sample, method_for(sample, options), cores, report_fitting)
            warnings += leak_warnings(sample)
        progress(0.95, "checking")
        fitted = _check_and_measure(fit_result, sample, options)

    warnings += fitted.warnings
    warnings += left_out_warnings(left_out)
    if options.strategy != NATURAL and fitted.model.holds_training_rows:
        warnings.append(
            f"A model of the strategy {options.strategy} holds encoded training rows, and so do its export and "
            "downloaded policies. Guard them as you guard the dataset."
        )
    return replace(fitted, model=described(fitted.model, sample, table), left_out=left_out, warnings=warnings)


def calibrate(
    model: Model, table: Table, options: TrainingOptions, *, cores: int = 1, progress: Progress = silent
) -> Fitted:
    """Calibrates a two-class model that was fitted elsewhere, on other rows, and keeps its ranking.

    It uses one core, whatever `cores` is.
    """
    progress(0.0, "reading")
    options = options.named_as_in(table.columns)
    with threadpool_limits(1):
        sample = TrainingSample.of(table, model.features, labels_of(table, options).natural(), options)
        progress(0.3, "calibrating")
        fit_result = calibrate_model(model, sample)
        progress(0.8, "checking")
        return _check_and_measure(fit_result, sample, options)


def finished_model(fit_result: FitResult, sample: TrainingSample) -> Model:
    """Returns the fitted model with the sample's `class_shift` added to its logits."""
    stack = fit_result.model.stack
    # The stack gives each later class's log-odds against the first, whose own shift is 0.
    shifted_stack = replace(stack, bias=stack.bias + sample.class_shift[1:])
    return replace(fit_result.model, stack=shifted_stack)


def in_row_order(values_by_fold: list[Floats], sample: TrainingSample) -> Floats:
    """Joins the values of each fold's held-out rows into one array, in the order of the sample's rows."""
    row_indices = np.concatenate([np.flatnonzero(fold.held) for fold in sample.folds])
    return np.concatenate(values_by_fold)[np.argsort(row_indices)]


def evidence_of(fit_result: FitResult, sample: TrainingSample) -> OutOfFoldPredictions:
    """Collects the out-of-fold probabilities of every row that some fold holds out."""
    labels = sample.labels
    is_held_out = held_in(sample.folds)
    return OutOfFoldPredictions(
        rows=labels.rows[is_held_out],
        labels=labels.codes[is_held_out],
        probabilities=softmax(in_row_order(fit_result.held_out, sample) + sample.class_shift),
        weights=labels.weights[is_held_out],
        folds=np.argmax([fold.held[is_held_out] for fold in sample.folds], axis=0),
    )


def _check_and_measure(fit_result: FitResult, sample: TrainingSample, options: TrainingOptions) -> Fitted:
    """Checks the model's stored form, and adds its out-of-fold metrics, under the stated prior if there is one."""
    check_stored_form(fit_result, sample.rows)
    labels = sample.labels
    out_of_fold = evidence_of(fit_result, sample)
    calibrated_on = fit_result.calibrated_on
    training_priors = class_shares(labels.codes[calibrated_on], labels.weights[calibrated_on], sample.classes)

    probabilities = out_of_fold.probabilities
    weights = out_of_fold.weights
    if options.prior is not None:
        priors = class_priors(options.prior, labels.classes, training_priors)
        probabilities = shifted(probabilities, training_priors, priors)
        weights = weights_under(priors, out_of_fold.labels, weights)
    groups = sample.groups[np.searchsorted(labels.rows, out_of_fold.rows)]
    intervals = metric_intervals(probabilities, out_of_fold.labels, weights, groups)

    return Fitted(
        model=finished_model(fit_result, sample),
        evidence=out_of_fold,
        classes=labels.classes,
        training_priors=tuple(training_priors.tolist()),
        metrics=probability_metrics(probabilities, out_of_fold.labels, weights),
        metric_intervals=intervals,
        rows=len(labels.rows),
        unlabelled_rows=labels.unlabelled,
        warnings=[
            *fit_result.warnings,
            *_sample_warnings(sample, intervals["auc"]),
            *_log_loss_warnings(out_of_fold, sample.classes),
        ],
    )


def _sample_warnings(sample: TrainingSample, auc_interval: tuple[float, float]) -> list[str]:
    """Warns of a class with few rows, of an AUC that chance could give, and of rows with no label."""
    labels = sample.labels
    counts = np.bincount(sample.codes)
    lowest_auc, highest_auc = auc_interval
    auc_range = f"the AUC could be anywhere from {lowest_auc:.2f} to {highest_auc:.2f}"
    warnings = []
    if counts.min() <= _FEW_ROWS:
        rarest = quote(labels.classes[counts.argmin()])
        warnings.append(
            f"Only {counts.min()} rows are {rarest}, so little is known: {auc_range}. More would help most."
        )
    if lowest_auc <= 0.5:
        warnings.append(f"The model may be no better than chance: {auc_range}.")
    if labels.unlabelled:
        warnings.append(f"Rows with no label were left out, and not taken as negatives: {labels.unlabelled:,}.")
    return warnings


def _log_loss_warnings(out_of_fold: OutOfFoldPredictions, n_classes: int) -> list[str]:
    """Warns if the model does clearly worse than always predicting the class shares."""
    shares = class_shares(out_of_fold.labels, out_of_fold.weights, n_classes)
    constant_loss = float(-shares @ np.log(shares))
    loss = probability_metrics(out_of_fold.probabilities, out_of_fold.labels, out_of_fold.weights)["log_loss"]
    if loss < _BAD_LOG_LOSS_RATIO * constant_loss:
        return []
    return [
        f"The held-out log loss is {loss:.3g}, and a constant would have {constant_loss:.3g}: do not trust these "
        "probabilities. Look for a few very large weights, or for a change over time."
    ]

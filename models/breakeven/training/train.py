"""A labelled table -> a calibrated model in its stored form, with the evidence for it."""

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

Progress = Callable[[float, str], None]

_FEW_ROWS = 50
_MISFIT = 1.25


def silent(share: float, stage: str) -> None:
    pass


def train(table: Table, options: TrainingOptions, *, cores: int = 1, progress: Progress = silent) -> Fitted:
    """The same table and options give the same result, whatever `cores` is.

    `progress` may be called from other threads, one at a time.
    """
    progress(0.0, "reading")
    options = options.named_as_in(table.columns)
    labels = labels_of(table, options)
    strategy_for(options, labels.classes)
    features, left_out = choose_features(table, labels.rows, options)
    with threadpool_limits(1):
        sample = TrainingSample.of(table, features, labels, options)
        progress(0.05, "fitting")
        if options.score_column is not None:
            outcome, leaks = calibrate_column(sample), []
        else:
            method = method_for(sample, options)
            outcome = fit_ensemble(sample, method, cores, lambda share: progress(0.05 + 0.85 * share, "fitting"))
            leaks = leak_warnings(sample)
        progress(0.95, "checking")
        fitted = _finished(outcome, sample, options)
    warnings = [*leaks, *fitted.warnings, *left_out_warnings(left_out)]
    if options.strategy != NATURAL and fitted.model.holds_training_rows:
        warnings.append(
            f"A model of the strategy {options.strategy} holds encoded training rows, and so do its export and "
            "downloaded policies. Guard them as you guard the dataset."
        )
    return replace(fitted, model=described(fitted.model, sample, table), left_out=left_out, warnings=warnings)


def calibrate(
    model: Model, table: Table, options: TrainingOptions, *, cores: int = 1, progress: Progress = silent
) -> Fitted:
    """Calibrates a two-class model that was fitted elsewhere, on other rows, and keeps its ranking. One core does."""
    progress(0.0, "reading")
    options = options.named_as_in(table.columns)
    with threadpool_limits(1):
        sample = TrainingSample.of(table, model.features, labels_of(table, options).natural(), options)
        progress(0.3, "calibrating")
        outcome = calibrate_model(model, sample)
        progress(0.8, "checking")
        return _finished(outcome, sample, options)


def _finished(outcome: FitResult, sample: TrainingSample, options: TrainingOptions) -> Fitted:
    check_stored_form(outcome, sample.rows)
    labels, evidence, on = sample.labels, evidence_of(outcome, sample), outcome.calibrated_on
    training = class_shares(labels.codes[on], labels.weights[on], sample.classes)
    probabilities, weights = evidence.probabilities, evidence.weights
    if options.prior is not None:
        priors = class_priors(options.prior, labels.classes, training)
        probabilities, weights = (
            shifted(probabilities, training, priors),
            weights_under(priors, evidence.labels, weights),
        )
    groups = sample.groups[np.searchsorted(labels.rows, evidence.rows)]
    intervals = metric_intervals(probabilities, evidence.labels, weights, groups)
    return Fitted(
        model=finished_model(outcome, sample),
        evidence=evidence,
        classes=labels.classes,
        training_priors=tuple(training.tolist()),
        metrics=probability_metrics(probabilities, evidence.labels, weights),
        metric_intervals=intervals,
        rows=len(labels.rows),
        unlabelled_rows=labels.unlabelled,
        warnings=outcome.warnings + _warnings(sample, *intervals["auc"]) + _misfit_warnings(evidence, sample),
    )


def finished_model(outcome: FitResult, sample: TrainingSample) -> Model:
    stack = outcome.model.stack
    return replace(outcome.model, stack=replace(stack, bias=stack.bias + sample.class_shift[1:]))


def in_row_order(by_fold: list[Floats], sample: TrainingSample) -> Floats:
    """Values of each fold's held-out rows -> those of all held-out rows."""
    places = np.concatenate([np.flatnonzero(fold.held) for fold in sample.folds])
    return np.concatenate(by_fold)[np.argsort(places)]


def evidence_of(outcome: FitResult, sample: TrainingSample) -> OutOfFoldPredictions:
    labels, held = sample.labels, held_in(sample.folds)
    probabilities = softmax(in_row_order(outcome.held_out, sample) + sample.class_shift)
    folds = np.argmax([fold.held[held] for fold in sample.folds], axis=0)
    return OutOfFoldPredictions(labels.rows[held], labels.codes[held], probabilities, labels.weights[held], folds)


def _misfit_warnings(evidence: OutOfFoldPredictions, sample: TrainingSample) -> list[str]:
    shares = class_shares(evidence.labels, evidence.weights, sample.classes)
    loss = probability_metrics(evidence.probabilities, evidence.labels, evidence.weights)["log_loss"]
    if loss < _MISFIT * (constant := float(-shares @ np.log(shares))):
        return []
    return [
        f"The held-out log loss is {loss:.3g}, and a constant would have {constant:.3g}: do not trust these "
        "probabilities. Look for a few very large weights, or for a change over time."
    ]


def _warnings(sample: TrainingSample, lowest_auc: float, highest_auc: float) -> list[str]:
    labels, counts = sample.labels, np.bincount(sample.codes)
    auc = f"the AUC could be anywhere from {lowest_auc:.2f} to {highest_auc:.2f}"
    warnings = []
    if counts.min() <= _FEW_ROWS:
        rarest = quote(labels.classes[counts.argmin()])
        warnings.append(f"Only {counts.min()} rows are {rarest}, so little is known: {auc}. More would help most.")
    if lowest_auc <= 0.5:
        warnings.append(f"The model may be no better than chance: {auc}.")
    if labels.unlabelled:
        warnings.append(f"Rows with no label were left out, and not taken as negatives: {labels.unlabelled:,}.")
    return warnings

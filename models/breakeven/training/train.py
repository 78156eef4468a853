"""Trains a calibrated model on a labelled table, and measures it by its out-of-fold predictions."""

import dataclasses
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from breakeven._base.arrays import Floats
from breakeven._base.logits import softmax
from breakeven._base.progress import Progress, silent
from breakeven.decision.priors import class_priors, reweight_to_priors, shift_probabilities
from breakeven.errors import Notice, quote
from breakeven.evaluation.clusters import Clusters
from breakeven.evaluation.intervals import estimate_metric_intervals
from breakeven.evaluation.metrics import compute_probability_metrics
from breakeven.model.fitted import FittedModel, OutOfFoldPredictions, class_shares
from breakeven.model.form import Model
from breakeven.tables.table import Table
from breakeven.training.catalog.registry import resolve_strategy
from breakeven.training.ensemble.calibration import calibrate_column, calibrate_model
from breakeven.training.ensemble.cross_fitting import fit_ensemble
from breakeven.training.ensemble.fit_result import FitResult, apply_class_shift, check_stored_form, collect_out_of_fold
from breakeven.training.ensemble.level import level_for_later_rows
from breakeven.training.final_scores import with_final_scores
from breakeven.training.history.gain import measure_gain
from breakeven.training.history.notices import gain_warnings, suggest_history
from breakeven.training.history.prepare import prepare_history
from breakeven.training.history.settings import check_history_columns, resolve_history
from breakeven.training.labels import read_labels
from breakeven.training.monotone.directions import (
    Directions,
    check_directions,
    extend_to_history,
    resolve_directions,
    with_directions,
)
from breakeven.training.monotone.finish import finish_monotone, without_directions
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.feature_selection import rare_category_warnings
from breakeven.training.preprocessing.text_features import find_text_columns
from breakeven.training.rule_learners.rule_set import describe_rules
from breakeven.training.strategies.method import build_method
from breakeven.training.unused_codes import unused_code_warnings
from breakeven.training.validation.clocks import require_time_where_it_matters
from breakeven.training.validation.folds import held_out_mask
from breakeven.training.validation.leaks import leak_warnings
from breakeven.training.validation.plan import plan_validation
from breakeven.training.validation.prepare import prepare_sample
from breakeven.training.validation.sample import TrainingSample

# A class with no more rows than this gets a warning.
_FEW_ROWS = 50
# So does an out-of-fold log loss of this many times that of a constant prediction.
_BAD_LOG_LOSS_RATIO = 1.25


def train(table: Table, options: TrainingOptions, *, cores: int = 1, progress: Progress = silent) -> FittedModel:
    """Fits and calibrates a model, or with `options.score_column` only calibrates that column.

    The same table and options give the same result, whatever `cores` is. `progress` may be called from other
    threads, one at a time.
    """
    progress(0.0, "reading")
    options = options.resolve_columns(table.columns)
    labels = read_labels(table, options)
    strategy, _ = resolve_strategy(options, labels.classes)  # refuses a wrong strategy before any slow work
    directions = resolve_directions(options, table.columns)
    check_directions(directions, table, labels)
    stated_history = resolve_history(options, table.columns)
    if stated_history is not None:
        check_history_columns(stated_history, table)
    # Further fits show what the directions of monotone features cost, and what history adds.
    n_fits = 1 + bool(directions) + (stated_history is not None)

    def fit(sample: TrainingSample, fits_done: int) -> FitResult:
        def report(share: float) -> None:
            progress(0.05 + 0.85 * (fits_done + share) / n_fits, "fitting")

        report(0.0)
        if options.score_column is not None:
            return calibrate_column(sample)
        return fit_ensemble(sample, build_method(sample, options), cores, report)

    warnings: list[Notice] = []
    with threadpool_limits(1):
        past = None if stated_history is None else prepare_history(table, labels, options, stated_history)
        prepared = prepare_sample(table, labels, options) if past is None else past.prepared
        if past is not None:
            table = past.table
            directions = extend_to_history(directions, past.history)
        sample = _directed(prepared.sample, directions)
        fit_result = fit(sample, 0)
        sample = _with_later_level(fit_result, sample)
        unconstrained = collect_out_of_fold(fit(without_directions(sample), 1), sample) if directions else None
        if options.score_column is None:
            if past is None:
                warnings += leak_warnings(sample)
            else:
                warnings += leak_warnings(sample, past.history.feature_names, past.list_sources())
            warnings += unused_code_warnings(strategy, sample)
        progress(0.95, "checking")
        fitted = _check_and_measure(fit_result, sample, options)
        if unconstrained is not None:
            fitted = finish_monotone(fitted, unconstrained, sample, options.prior)
        if past is not None:
            plain = None if past.plain is None else _directed(past.plain, directions)
            gain = measure_gain(fitted, sample, plain, partial(fit, fits_done=n_fits - 1), options)
            fitted = replace(fitted, history_gain=gain)
            warnings += gain_warnings(gain) if past.pays else []

    warnings += fitted.warnings
    warnings += prepared.warnings
    warnings += suggest_history(table, labels, prepared, options)
    warnings += strategy.unused_column_warnings("text", find_text_columns(table, options))
    warnings += rare_category_warnings(sample.features, sample.rows)
    if fitted.model.holds_training_rows:
        warnings.append(
            Notice(
                "holds_training_rows",
                f"A model of the strategy {options.strategy} holds encoded training rows, and so do its export and "
                "downloaded policies.",
                remedy="Guard them as you guard the dataset.",
                parts={"strategy": options.strategy},
            )
        )
    model = require_time_where_it_matters(describe_rules(fitted.model, sample, table), sample.rows)
    if past is not None:
        model = replace(model, history=past.history)
    return replace(fitted, model=model, left_out=prepared.left_out, warnings=warnings)


def calibrate(
    model: Model,
    table: Table,
    options: TrainingOptions,
    *,
    model_classes: Sequence[str] = (),
    cores: int = 1,
    progress: Progress = silent,
) -> FittedModel:
    """Calibrates a model that was fitted elsewhere, on other rows, and keeps its ranking.

    `model_classes` are the labels in the order of its logits, if that is stated. It uses one core, whatever `cores` is.
    """
    progress(0.0, "reading")
    options = options.resolve_columns(table.columns)
    with threadpool_limits(1):
        plan = plan_validation(table, read_labels(table, options).without_chosen(), options)
        sample = TrainingSample.from_plan(table, model.features, plan, options, fits_model=False)
        progress(0.3, "calibrating")
        fit_result = calibrate_model(model, sample, model_classes)
        progress(0.8, "checking")
        fitted = _check_and_measure(fit_result, _with_later_level(fit_result, sample), options)
    return replace(fitted, warnings=[*fitted.warnings, *plan.warnings])


def _directed(sample: TrainingSample, directions: Directions) -> TrainingSample:
    return dataclasses.replace(sample, features=with_directions(sample.features, directions))


def _with_later_level(fit_result: FitResult, sample: TrainingSample) -> TrainingSample:
    """Returns the sample with the shift that brings the fit, and its evidence, to the level of later rows."""
    return dataclasses.replace(sample, level_shift=level_for_later_rows(fit_result, sample))


def _check_and_measure(fit_result: FitResult, sample: TrainingSample, options: TrainingOptions) -> FittedModel:
    """Checks the model's stored form, and adds its out-of-fold metrics, under the stated prior if there is one."""
    check_stored_form(fit_result, sample.rows)
    labels = sample.labels
    out_of_fold = collect_out_of_fold(fit_result, sample)
    calibrated_on = fit_result.calibrated_on
    training_priors = class_shares(labels.codes[calibrated_on], labels.weights[calibrated_on], sample.n_classes)

    probabilities = out_of_fold.probabilities
    weights = out_of_fold.weights
    if np.any(sample.level_shift):
        training_priors = softmax((np.log(training_priors) + sample.level_shift)[None])[0]
        weights = reweight_to_priors(training_priors, out_of_fold.labels, weights)
    clusters = Clusters(out_of_fold.groups, out_of_fold.periods)
    if options.prior is not None:
        priors = class_priors(options.prior, labels.classes, training_priors)
        probabilities = shift_probabilities(probabilities, training_priors, priors)
        weights = reweight_to_priors(priors, out_of_fold.labels, weights)
        clusters = clusters.with_strata(out_of_fold.labels, weights)
    intervals = estimate_metric_intervals(probabilities, out_of_fold.labels, weights, clusters)

    model = apply_class_shift(fit_result, sample)
    held_out_rows = sample.rows[held_out_mask(sample.folds)]
    return FittedModel(
        model=model,
        evidence=with_final_scores(out_of_fold, model, held_out_rows, may_memorise=options.strategy != "natural"),
        validation=sample.validation,
        classes=labels.classes,
        training_priors=tuple(training_priors.tolist()),
        metrics=compute_probability_metrics(probabilities, out_of_fold.labels, weights),
        metric_intervals=intervals,
        rows=len(labels.rows),
        unlabelled_rows=labels.unlabelled_rows,
        warnings=[
            *fit_result.warnings,
            *_sample_warnings(sample, intervals["auc"]),
            *_log_loss_warnings(out_of_fold, training_priors),
        ],
    )


def _sample_warnings(sample: TrainingSample, auc_interval: tuple[float, float]) -> list[Notice]:
    """Warns of a class with few rows, of an AUC that chance could give, and of rows with no label."""
    labels = sample.labels
    counts = np.bincount(sample.codes)
    lowest_auc, highest_auc = auc_interval
    auc_range = f"the AUC could be anywhere from {lowest_auc:.2f} to {highest_auc:.2f}"
    warnings = []
    if counts.min() <= _FEW_ROWS:
        rarest = quote(labels.classes[counts.argmin()])
        warnings.append(
            Notice(
                "few_rows_of_class",
                f"Only {counts.min()} rows are {rarest}, so little is known: {auc_range}.",
                remedy="More would help most.",
                parts={"rows": int(counts.min())},
            )
        )
    if lowest_auc <= 0.5:
        warnings.append(Notice("no_better_than_chance", f"The model may be no better than chance: {auc_range}."))
    if labels.unlabelled_rows:
        warnings.append(
            Notice(
                "unlabelled_rows",
                f"Rows with no label were left out, and not taken as negatives: {labels.unlabelled_rows:,}.",
                parts={"rows": labels.unlabelled_rows},
            )
        )
    return warnings


def _log_loss_warnings(out_of_fold: OutOfFoldPredictions, shares: Floats) -> list[Notice]:
    """Warns if the model does clearly worse than always predicting the class `shares` that it is calibrated to."""
    weights = reweight_to_priors(shares, out_of_fold.labels, out_of_fold.weights)
    constant_loss = float(-shares @ np.log(shares))
    loss = compute_probability_metrics(out_of_fold.probabilities, out_of_fold.labels, weights)["log_loss"]
    if loss < _BAD_LOG_LOSS_RATIO * constant_loss:
        return []
    return [
        Notice(
            "worse_than_constant",
            f"The held-out log loss is {loss:.3g}, and a constant would have {constant_loss:.3g}: do not trust "
            "these probabilities.",
            remedy="Look for a few very large weights, or for a change over time.",
            parts={"log_loss": float(loss), "constant_log_loss": float(constant_loss)},
        )
    ]

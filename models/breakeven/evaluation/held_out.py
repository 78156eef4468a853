"""Builds samples whose scores a model gave, or would give, without having seen the rows."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.logits import logits_from_probabilities, softmax
from breakeven.errors import Notice
from breakeven.evaluation.metrics import Ranking
from breakeven.evaluation.sample import Sample
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.tables.labels import class_codes, read_weights
from breakeven.tables.table import Table

_SUSPICIOUS_STANDARD_ERRORS = 3


class _Auc(NamedTuple):
    value: float
    standard_error: float

    def is_far_above(self, other: "_Auc") -> bool:
        limit = _SUSPICIOUS_STANDARD_ERRORS * math.hypot(self.standard_error, other.standard_error)
        return self.value - other.value > limit


def build_out_of_fold_sample(out_of_fold: OutOfFoldPredictions) -> Sample:
    """The training rows, with their out-of-fold scores."""
    return Sample(
        out_of_fold.rows,
        out_of_fold.labels,
        out_of_fold.weights,
        logits_from_probabilities(out_of_fold.probabilities),
        groups=out_of_fold.groups,
        periods=out_of_fold.periods,
        has_earlier_models_scores=out_of_fold.periods is not None,
    )


def build_labelled_sample(
    logits: Floats, classes: tuple[str, ...], table: Table, *, target: str, weight: str | None
) -> Sample:
    """A labelled table with its rows' `logits`. Rows with no known label, or with no weight, are left out."""
    labels = class_codes(table.columns[target], classes)
    weights = read_weights(table, weight, table.columns[target])
    is_usable = (labels >= 0) & (weights > 0)
    return Sample(np.arange(table.rows), labels, weights, logits).take(is_usable)


def leave_rows_out_of_calibration(sample: Sample, is_calibrated_on: Flags, out_of_fold: OutOfFoldPredictions) -> Sample:
    """Gives the marked rows the logits of a slope and an intercept that were fitted without them. For two classes.

    `out_of_fold` has the rows that the two were fitted on. One Newton step stands in for each refit (Pregibon 1981).
    """

    def relative_weights(labels: Ints, weights: Floats) -> Floats:
        """As in the fit, where a class's mean weight only moves the intercept."""
        return np.asarray(weights / (np.bincount(labels, weights) / np.maximum(np.bincount(labels), 1))[labels])

    def with_intercept(logits: Floats) -> Floats:
        return np.column_stack([np.ones(len(logits)), logits[:, 1] - logits[:, 0]])

    fitted = with_intercept(logits_from_probabilities(out_of_fold.probabilities))
    curvatures = relative_weights(out_of_fold.labels, out_of_fold.weights) * out_of_fold.probabilities.prod(axis=1)
    covariance = np.linalg.inv(fitted.T * curvatures @ fitted + np.eye(2))
    inputs = with_intercept(sample.logits)
    variances = (inputs @ covariance * inputs).sum(axis=1)
    residuals = relative_weights(sample.labels, sample.weights) * (sample.labels - softmax(sample.logits)[:, 1])
    logits = sample.logits.copy()
    logits[:, 1] -= variances * residuals * is_calibrated_on
    return replace(sample, logits=logits)


def find_leak_warnings(
    sample: Sample, out_of_fold: OutOfFoldPredictions, *, is_foreign: bool = False
) -> tuple[Notice, ...]:
    """Warns of an AUC far above the out-of-fold one, as training rows that were altered past recognition would give.

    For scores that were made elsewhere, one far below it suggests that they were calibrated on their training rows.
    """
    if not _has_auc(sample):
        return ()
    auc = _estimate_auc(sample)
    held_out_auc = _estimate_auc(build_out_of_fold_sample(out_of_fold))
    facts = f"The AUC is {auc.value:.3f} on these rows, and was {held_out_auc.value:.3f} on held-out ones."
    parts = {"auc": float(auc.value), "held_out_auc": float(held_out_auc.value)}
    if auc.is_far_above(held_out_auc):
        cause = f"{facts} If they include rows that the version was fitted on, these figures are too good."
        return (Notice("rows_may_be_seen", cause, parts=parts),)
    if is_foreign and held_out_auc.is_far_above(auc):
        cause = f"{facts} If the scores were learned from those, the version's own figures are too good."
        return (Notice("calibrated_on_seen_rows", cause, remedy="Calibrate it on rows like these.", parts=parts),)
    return ()


def ranks_far_better(sample: Sample, other: Sample) -> bool:
    """Whether the AUC of `sample` is higher by more than chance explains."""
    return _has_auc(sample) and _has_auc(other) and _estimate_auc(sample).is_far_above(_estimate_auc(other))


def _has_auc(sample: Sample) -> bool:
    return bool(sample.is_positive.any() and not sample.is_positive.all())


def _estimate_auc(sample: Sample) -> _Auc:
    """The standard error is rough: it counts only the positives, which are the few, and is never quite 0."""
    auc = Ranking.from_scores(softmax(sample.logits)[:, -1], sample.is_positive, sample.weights).auc()
    variance = (auc * (1 - auc) + 0.01) / 3 / sample.is_positive.sum()
    return _Auc(auc, math.sqrt(variance))

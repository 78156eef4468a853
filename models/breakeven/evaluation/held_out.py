"""Builds samples whose scores a model gave, or would give, without having seen the rows."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Ints
from breakeven._base.logits import logits_from_probabilities, softmax
from breakeven.errors import Notice
from breakeven.evaluation.metrics import Ranking
from breakeven.evaluation.row_overlap import CLEAR_EXCESS, RowOverlap, hash_cells, match_on_unaltered_columns
from breakeven.evaluation.sample import Sample
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.scorer import Scorer
from breakeven.tables.labels import class_codes, read_weights
from breakeven.tables.table import Table

_MOSTLY_EXACT_COPIES = 0.5  # With this excess of exact copies, altered ones are not looked for.
_MIN_LABEL_AGREEMENT = 0.8  # Rows that match on only some columns are copies if more of their positives agree.
_SUSPICIOUS_STANDARD_ERRORS = 3


class _OutOfFoldTwins(NamedTuple):
    """For each row of a sample: whether an out-of-fold row has the same hash, and if so, that row's index."""

    exists: Flags
    indices: Ints


class _Auc(NamedTuple):
    value: float
    standard_error: float


def build_out_of_fold_sample(out_of_fold: OutOfFoldPredictions) -> Sample:
    """The training rows, with their out-of-fold scores."""
    return Sample(
        out_of_fold.rows,
        out_of_fold.labels,
        out_of_fold.weights,
        logits_from_probabilities(out_of_fold.probabilities),
        groups=out_of_fold.groups,
        periods=out_of_fold.periods,
    )


def score_labelled_table(
    scorer: Scorer, classes: tuple[str, ...], table: Table, *, target: str, weight: str | None
) -> Sample:
    """Scores a labelled table. Rows with no known label, or with no weight, are left out."""
    labels = class_codes(table.columns[target], classes)
    weights = read_weights(table, weight, table.columns[target])
    logits = scorer.logits(encode_dataset_with_readers(table, scorer.readers))
    is_usable = (labels >= 0) & (weights > 0)
    return Sample(np.arange(table.rows), labels, weights, logits).take(is_usable)


def remove_leaks(
    sample: Sample, scorer: Scorer, table: Table, training: Table, out_of_fold: OutOfFoldPredictions
) -> Sample:
    """Gives rows that are copies of `training` rows their out-of-fold scores, or leaves them out if they have none.

    `sample` is of `table`. Unless more of its rows match than chance explains, nothing is changed. A copy is found
    even if it was saved as float32, or some of its columns were altered.
    """
    training_cells = hash_cells(encode_dataset_with_readers(training, scorer.readers))
    sample_cells = hash_cells(encode_dataset_with_readers(table, scorer.readers))[:, sample.rows]
    exact = RowOverlap(training_cells.sum(axis=0), sample_cells.sum(axis=0))

    if exact.excess < _MOSTLY_EXACT_COPIES:
        partial = match_on_unaltered_columns(training_cells, sample_cells)
        if partial.excess > 0 and partial.excess > exact.excess + CLEAR_EXCESS:
            twins = _find_twins(partial, out_of_fold)
            if _do_labels_agree(sample, twins, out_of_fold):
                return _rescore_copies(sample, partial, twins, out_of_fold)
    if exact.excess > 0:
        return _rescore_copies(sample, exact, _find_twins(exact, out_of_fold), out_of_fold)
    return sample


def find_leak_warnings(sample: Sample, out_of_fold: OutOfFoldPredictions) -> tuple[Notice, ...]:
    """Warns of an AUC far above the out-of-fold one, as training rows that were altered past recognition would give."""
    auc = _estimate_auc(sample)
    held_out_auc = _estimate_auc(build_out_of_fold_sample(out_of_fold))
    standard_error = math.hypot(auc.standard_error, held_out_auc.standard_error)
    if auc.value - held_out_auc.value <= _SUSPICIOUS_STANDARD_ERRORS * standard_error:
        return ()
    return (
        Notice(
            "rows_may_be_seen",
            f"The AUC is {auc.value:.3f} on these rows, and was {held_out_auc.value:.3f} on held-out ones. If "
            "they include rows that the version was fitted on, these figures are too good.",
            parts={"auc": float(auc.value), "held_out_auc": float(held_out_auc.value)},
        ),
    )


def _find_twins(overlap: RowOverlap, out_of_fold: OutOfFoldPredictions) -> _OutOfFoldTwins:
    hashes = overlap.training_hashes[out_of_fold.rows]
    order = np.argsort(hashes, kind="stable")
    sorted_hashes = hashes[order]
    positions = np.searchsorted(sorted_hashes, overlap.new_hashes).clip(max=len(sorted_hashes) - 1)
    return _OutOfFoldTwins(exists=sorted_hashes[positions] == overlap.new_hashes, indices=order[positions])


def _do_labels_agree(sample: Sample, twins: _OutOfFoldTwins, out_of_fold: OutOfFoldPredictions) -> bool:
    """Whether most positives that have a twin have a positive one. Rows that match by chance seldom do."""
    is_positive_with_twin = twins.exists & sample.is_positive
    has_same_label = out_of_fold.labels[twins.indices] == sample.labels
    return bool(has_same_label[is_positive_with_twin].sum() > _MIN_LABEL_AGREEMENT * is_positive_with_twin.sum())


def _rescore_copies(
    sample: Sample, overlap: RowOverlap, twins: _OutOfFoldTwins, out_of_fold: OutOfFoldPredictions
) -> Sample:
    twin_logits = logits_from_probabilities(out_of_fold.probabilities[twins.indices])
    logits = np.where(twins.exists[:, None], twin_logits, sample.logits)
    return replace(sample, logits=logits).take(twins.exists | ~overlap.is_repeat)


def _estimate_auc(sample: Sample) -> _Auc:
    """The standard error is rough: it counts only the positives, which are the few, and is never quite 0."""
    auc = Ranking.from_scores(softmax(sample.logits)[:, -1], sample.is_positive, sample.weights).auc()
    variance = (auc * (1 - auc) + 0.01) / 3 / sample.is_positive.sum()
    return _Auc(auc, math.sqrt(variance))

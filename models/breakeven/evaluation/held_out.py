"""Scores that a model gave, or would give, without having seen the row."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven._base.logits import logits_from, softmax
from breakeven.evaluation.metrics import Ranking
from breakeven.evaluation.sample import Sample
from breakeven.model.encode import rows_read_by
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.scorer import Scorer
from breakeven.tables.labels import class_codes, weights_of
from breakeven.tables.table import Table

Hashes = NDArray[np.uint64]

_CLEAR_EXCESS = 0.1


def sample_of_out_of_fold(evidence: OutOfFoldPredictions) -> Sample:
    return Sample(evidence.rows, evidence.labels, evidence.weights, logits_from(evidence.probabilities))


def sample_of_table(
    scorer: Scorer, classes: tuple[str, ...], table: Table, *, target: str, weight: str | None
) -> Sample:
    labels, weights = class_codes(table.columns[target], classes), weights_of(table, weight, table.columns[target])
    logits = scorer.logits(rows_read_by(table, scorer.readers))
    return Sample(np.arange(table.rows), labels, weights, logits).take((labels >= 0) & (weights > 0))


def without_leaks(
    sample: Sample, scorer: Scorer, table: Table, training: Table, evidence: OutOfFoldPredictions
) -> Sample:
    """Where `table` repeats rows of the `training` table, those get their cross-fitted scores, or leave if none.

    Rows can also match by chance, about as often as training rows match each other (Good 1953). Up to that
    rate, nothing is changed. A copy is found even if it was saved as float32, or some of its columns were altered.
    """
    old, new = (_cell_hashes(rows_read_by(each, scorer.readers)) for each in (training, table))
    new = new[:, sample.rows]
    whole = _Match(old.sum(axis=0), new.sum(axis=0))
    partial = _on_unaltered_columns(old, new) if whole.excess < 0.5 else whole
    for match in (partial, whole) if partial.excess > whole.excess + _CLEAR_EXCESS else (whole,):
        order = np.argsort(match.old[evidence.rows], kind="stable")
        known = match.old[evidence.rows][order]
        found = np.searchsorted(known, match.new).clip(max=len(known) - 1)
        has_evidence, twins = known[found] == match.new, order[found]
        positives = has_evidence & (sample.labels == sample.logits.shape[1] - 1)
        is_copy = match is whole or (evidence.labels[twins] == sample.labels)[positives].sum() > 0.8 * positives.sum()
        if match.excess > 0 and is_copy:
            logits = np.where(has_evidence[:, None], logits_from(evidence.probabilities[twins]), sample.logits)
            return replace(sample, logits=logits).take(has_evidence | ~match.repeats)
    return sample


def leak_warnings(sample: Sample, evidence: OutOfFoldPredictions) -> tuple[str, ...]:
    """For training rows that were altered past recognition."""
    here, there = (_auc(each.logits, each.labels, each.weights) for each in (sample, sample_of_out_of_fold(evidence)))
    if here[0] - there[0] <= 3 * math.hypot(here[1], there[1]):
        return ()
    return (
        f"The AUC is {here[0]:.3f} on these rows, and was {there[0]:.3f} on held-out ones. If they include rows that "
        "the version was fitted on, these figures are too good.",
    )


def _auc(logits: Floats, labels: Ints, weights: Floats) -> tuple[float, float]:
    """With a rough standard error."""
    is_positive = labels == logits.shape[1] - 1
    auc = Ranking.of(softmax(logits)[:, -1], is_positive, weights).auc()
    return auc, math.sqrt((auc * (1 - auc) + 0.01) / 3 / is_positive.sum())


class _Match:
    """Of row hashes. `excess` is the share of new rows that repeat old ones, beyond what chance could give."""

    def __init__(self, old: Hashes, new: Hashes) -> None:
        self.old, self.new = old, new
        distinct, counts = np.unique(old, return_counts=True)
        self.repeats = distinct[np.searchsorted(distinct, new).clip(max=len(distinct) - 1)] == new
        by_chance = 1 - np.count_nonzero(counts == 1) / len(old)
        self.excess = float(self.repeats.mean()) - by_chance - 3 * math.sqrt(by_chance * (1 / len(new) + 2 / len(old)))


def _on_unaltered_columns(old: Hashes, new: Hashes) -> _Match:
    """Takes the columns that match best first, and then each other one unless it breaks the match."""
    order = np.argsort([-_Match(*pair).excess for pair in zip(old, new, strict=True)])
    match = _Match(old[order[0]], new[order[0]])
    for column in order[1:]:
        wider = _Match(match.old + old[column], match.new + new[column])
        match = wider if wider.excess > match.excess - _CLEAR_EXCESS / 2 else match
    return match


def _cell_hashes(rows: Floats) -> Hashes:
    """(features, rows). A row's hash is the sum of its cells'."""
    with np.errstate(over="ignore"):
        cells = (rows + 0.0).astype(np.float32).T
    return np.array([pl.Series(own, nan_to_null=True).hash(seed).to_numpy() for seed, own in enumerate(cells)])

"""Scores that a model gave, or would give, without having seen the row."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from breakeven.arrays import Flags, Floats, Ints
from breakeven.decision.priors import logits_from
from breakeven.evaluation.sample import Sample
from breakeven.fitted import Evidence
from breakeven.scorer.encode import rows_read_by
from breakeven.scorer.scorer import Scorer
from breakeven.tables.table import Table
from breakeven.task import class_codes, weights_of


def sample_of_evidence(evidence: Evidence) -> Sample:
    return Sample(evidence.rows, evidence.labels, evidence.weights, logits_from(evidence.probabilities))


def sample_of_table(
    scorer: Scorer, classes: tuple[str, ...], table: Table, *, target: str, weight: str | None
) -> Sample:
    labels, weights = class_codes(table.columns[target], classes), weights_of(table, weight, table.columns[target])
    logits = scorer.logits(rows_read_by(table, scorer.readers))
    return Sample(np.arange(table.rows), labels, weights, logits).take((labels >= 0) & (weights > 0))


def without_leaks(sample: Sample, scorer: Scorer, table: Table, training: Table, evidence: Evidence) -> Sample:
    """Where `table` repeats rows of the `training` table, those get their cross-fitted scores, or leave if none.

    Rows can also match by chance, about as often as training rows match each other (Good 1953). Up to that
    rate, nothing is changed.
    """
    seen, own = (_fingerprints(rows_read_by(each, scorer.readers)) for each in (training, table))
    own = own[sample.rows]
    repeats = np.isin(own, seen)
    by_chance = 1 - np.count_nonzero(np.unique(seen, return_counts=True)[1] == 1) / len(seen)
    if repeats.mean() <= by_chance + 3 * math.sqrt(by_chance * (1 / len(own) + 2 / len(seen))):
        return sample
    order = np.argsort(seen[evidence.rows], kind="stable")
    known = seen[evidence.rows][order]
    found = np.searchsorted(known, own).clip(max=len(known) - 1)
    has_evidence: Flags = known[found] == own
    logits = np.where(has_evidence[:, None], logits_from(evidence.probabilities[order[found]]), sample.logits)
    return replace(sample, logits=logits).take(has_evidence | ~repeats)


def _fingerprints(rows: Floats) -> Ints:
    return pl.DataFrame(rows + 0.0, orient="row", nan_to_null=True).hash_rows().to_numpy().view(np.int64)

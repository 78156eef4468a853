"""Encodes codes, and combinations of them, as inputs.

A model holds no code's value, only short hashes. A code gives its target encoding and how common it is, and all codes
together give the score of a sparse linear model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.evaluation.pooling import GROUP_ROWS
from breakeven.model.coarsening import MIN_CODE_ROWS, MIN_SHARED_ROWS
from breakeven.model.form import CodePosition, CodeSum, Column, Feature, closed_category_counts
from breakeven.model.kernels import hash_codes
from breakeven.training.preprocessing.axes import Axis
from breakeven.training.preprocessing.code_search import Code, find_codes, has_frequency
from breakeven.training.preprocessing.sparse_logistic import SparseLogistic
from breakeven.training.preprocessing.target_encoding import FoldedLabels, TargetEncoder

# A hash has this many bits more than it takes to number the codes, so at most 1 in 4,096 other values matches one.
_SPARE_HASH_BITS = 12
# Rarer codes are kept only if a stricter limit would lose more than this share of the rows, or of the positives.
_MAX_SHARE_LOST = 0.01
# If a smaller share of the rows have a code that is new to their fold, they cannot show what a count of 0 means.
_MIN_SHARE_NEW = 0.05
# Effects are rounded to this many log-odds, and counts to this much of their logarithm.
_EFFECT_STEP = 1 / 32
_LOG_COUNT_STEP = 1 / 4


@dataclass(frozen=True, eq=False)
class CodeTable:
    """The codes that are kept of some features. Its points are their hashes, and a last one for any other code."""

    stored: CodePosition
    category_counts: Ints

    @property
    def min_rows(self) -> Floats:
        """The rows that each point needs for an effect. The last never has one."""
        return np.append(np.full(len(self.stored.hashes), self.stored.min_rows), np.inf)

    def locate(self, rows: Floats) -> Ints:
        """Returns each row's point."""
        kept = self.stored.hashes
        hashes = _shorten(_hash_rows(rows, self.stored.features, self.category_counts), self.stored.bits)
        positions = np.searchsorted(kept, hashes)
        return np.where(np.append(kept, -1)[positions] == hashes, positions, len(kept))


@dataclass(frozen=True, eq=False)
class CodeAxis(Axis):
    """The points of several tables, end to end. A function on it adds up a row's point in each.

    Its `feature` is only the first of those that it reads.
    """

    tables: tuple[CodeTable, ...] = ()

    @classmethod
    def of_tables(cls, tables: Sequence[CodeTable]) -> "CodeAxis":
        n_points = sum(len(table.stored.hashes) + 1 for table in tables)
        return cls(tables[0].stored.features[0], n_points - 1, tables=tuple(tables))

    @property
    def features(self) -> frozenset[int]:
        return frozenset(index for table in self.tables for index in table.stored.features)

    def evaluate(self, profiles: Floats, rows: Floats) -> Floats:
        total = np.zeros((*profiles.shape[:-1], len(rows)))
        start = 0
        for table in self.tables:
            total += profiles[..., start + table.locate(rows)]
            start += len(table.stored.hashes) + 1
        return total

    def to_code_sum(self, profile: Floats, index_column: Callable[[Column], int]) -> CodeSum:
        """Returns a profile's stored form. `index_column` gives the index of each column that it reads."""
        return CodeSum(np.array([index_column(table.stored) for table in self.tables]), profile)


class CodeInput(NamedTuple):
    """A function of codes, and its value for each training row as the rows that that row may use give it."""

    axis: CodeAxis
    profile: Floats
    kind: Literal["rate", "count"]
    cross_fitted: Floats


class _Term(NamedTuple):
    code: Code
    table: CodeTable
    points: Ints  # of the training rows


def encode_codes(features: Sequence[Feature], rows: Floats, labels: FoldedLabels) -> list[CodeInput]:
    """Finds the codes and combinations among the features, and returns their inputs."""
    found = find_codes(features, rows, labels)
    singles, others, combinations = (_build_terms(codes, features, rows, labels) for codes in found)
    inputs = []
    for term in singles + combinations:
        axis = CodeAxis.of_tables([term.table])
        if len(term.code.features) == 1:
            encoder = TargetEncoder(term.points, term.table.min_rows, labels)
            inputs.append(_encode_effects(axis, encoder.fit_table, term.points[None], labels))
        if has_frequency(term.code, labels):
            inputs += _encode_frequency(axis, term, labels)

    if combinations or len(singles) > 1:
        terms = singles + others + combinations
        model = SparseLogistic(
            [term.points for term in terms],
            [term.table.min_rows for term in terms],
            [term.code.penalty for term in terms],
            labels,
        )
        axis = CodeAxis.of_tables([term.table for term in terms])
        inputs.append(_encode_effects(axis, model.fit_table, model.points, labels))
    return inputs


def _build_terms(codes: list[Code], features: Sequence[Feature], rows: Floats, labels: FoldedLabels) -> list[_Term]:
    """Makes a table for each code. One in which no value has enough rows is left out."""
    terms = []
    for code in codes:
        category_counts = closed_category_counts(features, code.features)
        row_hashes = _hash_rows(rows, code.features, category_counts)
        hashes, points, counts = np.unique(row_hashes, return_inverse=True, return_counts=True)
        least = MIN_CODE_ROWS if code.has_many_values else MIN_SHARED_ROWS
        min_rows = _choose_min_rows(counts[points], labels.is_positive, least)
        kept = hashes[counts >= min_rows]
        if len(kept):
            bits = len(kept).bit_length() + _SPARE_HASH_BITS
            stored = CodePosition(code.features, bits, np.unique(_shorten(kept, bits)), min_rows)
            table = CodeTable(stored, category_counts)
            terms.append(_Term(code, table, table.locate(rows)))
    return terms


def _choose_min_rows(counts: Ints, is_positive: Flags, least: int) -> int:
    """Returns how many rows a code needs: as many as can be asked at little loss, and no fewer than `least`.

    `counts` says for each row how many rows have its code.
    """
    for min_rows in (GROUP_ROWS, MIN_SHARED_ROWS):
        is_lost = (counts >= least) & (counts < min_rows)
        if is_lost.mean() <= _MAX_SHARE_LOST and is_lost[is_positive].sum() <= _MAX_SHARE_LOST * is_positive.sum():
            return min_rows
    return least


def _hash_rows(rows: Floats, features: tuple[int, ...], category_counts: Ints) -> Ints:
    return hash_codes(np.ascontiguousarray(rows[:, features]), category_counts).view(np.int64)


def _shorten(hashes: Ints, bits: int) -> Ints:
    return (hashes.view(np.uint64) >> np.uint64(64 - bits)).view(np.int64)


def _encode_effects(
    axis: CodeAxis, fit_table: Callable[[Flags], Floats], points: Ints, labels: FoldedLabels
) -> CodeInput:
    def fit_rounded(is_used: Flags) -> Floats:
        return _round_to(fit_table(is_used), _EFFECT_STEP)

    every_row = np.ones(points.shape[1], np.bool_)
    return CodeInput(axis, fit_rounded(every_row), "rate", labels.folds.cross_fit(fit_rounded, points))


def _encode_frequency(axis: CodeAxis, term: _Term, labels: FoldedLabels) -> list[CodeInput]:
    """Encodes the logarithm of a code's number of rows, standardised, unless that is the same for all.

    It is cross-fitted too: a training row must not count itself, since a new record is not counted.
    Where new codes are seldom seen, one gets the mean. In a file with thinned negatives the codes with few rows are
    the good ones, and a new code would pass for the best of all.
    """
    log_counts = partial(_log_counts, term)
    cross_fitted = labels.folds.cross_fit(log_counts, term.points[None])
    profile = log_counts(np.ones(len(term.points), np.bool_))
    is_new = cross_fitted == 0
    if is_new.mean() < _MIN_SHARE_NEW:
        cross_fitted[is_new] = profile[-1] = cross_fitted[~is_new].mean()
    mean, spread = cross_fitted.mean(), cross_fitted.std()
    if spread < _LOG_COUNT_STEP:
        return []
    return [CodeInput(axis, (profile - mean) / spread, "count", (cross_fitted - mean) / spread)]


def _log_counts(term: _Term, is_used: Flags) -> Floats:
    min_rows = term.table.min_rows
    counts = np.bincount(term.points, is_used, minlength=len(min_rows))
    return np.where(counts >= min_rows, _round_to(np.log1p(counts), _LOG_COUNT_STEP), 0.0)


def _round_to(values: Floats, step: float) -> Floats:
    return np.asarray(np.round(values / step) * step + 0.0)  # adding 0.0 drops a zero's sign

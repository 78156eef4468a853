"""Finds the rows of a table that are copies of a version's training rows, and gives them their out-of-fold scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.logits import logits_from_probabilities
from breakeven.evaluation.exposure import read_entities
from breakeven.evaluation.row_overlap import CLEAR_EXCESS, Hashes, RowOverlap, hash_cells, match_on_unaltered_columns
from breakeven.evaluation.sample import Sample
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.tables.table import Table

_NO_ROW = -1
_MOSTLY_EXACT_COPIES = 0.5  # With this excess of exact copies, altered ones are not looked for.
_MIN_LABEL_AGREEMENT = 0.8  # Rows that match on only some columns are copies if more of their positives agree.


class Copies(NamedTuple):
    """A sample in which copies have their out-of-fold scores where there are any. The masks are over its table."""

    sample: Sample
    is_fitted: Flags
    is_cross_fitted: Flags


@dataclass(frozen=True)
class TrainingRows:
    """A training table: encoded as (rows, features), and with its times and entities in `keys`.

    `labels` are indices of classes, and -1 in a row that was not learned from. `out_of_fold` is None for a version
    whose out-of-fold predictions are not of this table. `left_out` has columns that are no features, such as ids.
    """

    encoded: Floats
    keys: Table
    labels: Ints
    out_of_fold: OutOfFoldPredictions | None
    left_out: Table = field(default_factory=lambda: Table({}))

    def find_copies(self, sample: Sample, encoded: Floats, keys: Table, left_out: Table | None = None) -> Copies:
        """Looks for these rows in the table of `sample`, which is given in the same forms.

        There are none unless more rows match than chance explains. A copy is found even if it was saved as float32,
        or some of its columns were altered.
        """
        originals = self._find_originals(sample, encoded, keys, left_out or Table({}))
        is_fitted = (originals != _NO_ROW) & (self.labels[originals] >= 0)
        if self.out_of_fold is None:
            return Copies(sample, is_fitted, np.zeros_like(is_fitted))
        index_of_row = np.full(len(self.labels), _NO_ROW)
        index_of_row[self.out_of_fold.rows] = np.arange(len(self.out_of_fold.rows))
        indices = np.where(is_fitted, index_of_row[originals], _NO_ROW)
        is_cross_fitted = indices != _NO_ROW
        held_out_logits = logits_from_probabilities(self.out_of_fold.probabilities[indices[sample.rows]])
        logits = np.where(is_cross_fitted[sample.rows, None], held_out_logits, sample.logits)
        return Copies(replace(sample, logits=logits), is_fitted, is_cross_fitted)

    def _find_originals(self, sample: Sample, encoded: Floats, keys: Table, left_out: Table) -> Ints:
        """For each row of the other table, the training row that it is a copy of, or `_NO_ROW`."""
        is_absent = np.isnan(encoded).all(axis=0)  # as a feature that records may lack
        training_cells = hash_cells(np.where(is_absent, np.nan, self.encoded) if is_absent.any() else self.encoded)
        cells = hash_cells(encoded)
        exact = RowOverlap(training_cells.sum(axis=0), cells.sum(axis=0))
        in_order = _match_by_position(exact)
        if in_order is not None:
            return in_order

        # Where features are coarse, times and entities tell copies from rows that match by chance.
        shared = [name for name in self.keys.columns if read_entities(keys, name) is not None]
        if shared:
            training_hashes = exact.training_hashes + _hash_keys(self.keys, shared)
            keyed = RowOverlap(training_hashes, exact.new_hashes + _hash_keys(keys, shared))
            if keyed.excess > max(exact.excess - CLEAR_EXCESS / 2, 0):
                return self._match_by_hash(keyed)

        if exact.excess < _MOSTLY_EXACT_COPIES:
            partial = match_on_unaltered_columns(training_cells, cells)
            if partial.excess > 0 and partial.excess > exact.excess + CLEAR_EXCESS:
                originals = self._match_by_hash(partial)
                if self._do_labels_agree(sample, originals[sample.rows]):
                    return originals
        return self._match_by_hash(exact) if exact.excess > 0 else self._match_by_id(sample, exact, left_out)

    def _match_by_id(self, sample: Sample, exact: RowOverlap, left_out: Table) -> Ints:
        """Where features are too coarse to show copies, a column of ids may. Ids that each file reuses do not count."""
        for name in self.left_out.columns if exact.is_repeat.any() else ():
            if read_entities(left_out, name) is None:
                continue
            training_hashes = exact.training_hashes + _hash_keys(self.left_out, [name])
            overlap = RowOverlap(training_hashes, exact.new_hashes + _hash_keys(left_out, [name]))
            originals = self._match_by_hash(overlap)
            if overlap.excess > 0 and self._do_labels_agree(sample, originals[sample.rows]):
                return originals
        return np.full(len(exact.new_hashes), _NO_ROW)

    def _match_by_hash(self, overlap: RowOverlap) -> Ints:
        """Among equal training rows, one with an out-of-fold score comes first, and then one that was learned from."""
        preference = np.where(self.labels >= 0, 1, 2)
        if self.out_of_fold is not None:
            preference[self.out_of_fold.rows] = 0
        order = np.lexsort((preference, overlap.training_hashes))
        positions = np.searchsorted(overlap.training_hashes[order], overlap.new_hashes).clip(max=len(order) - 1)
        return np.where(overlap.is_repeat, order[positions], _NO_ROW)

    def _do_labels_agree(self, sample: Sample, originals: Ints) -> bool:
        """Whether most positives that have an original have a positive one. Rows that match by chance seldom do."""
        labels = np.where(originals == _NO_ROW, -1, self.labels[originals])
        is_matched_positive = (labels >= 0) & sample.is_positive
        has_same_label = labels == sample.labels
        return bool(has_same_label[is_matched_positive].sum() > _MIN_LABEL_AGREEMENT * is_matched_positive.sum())


def _match_by_position(overlap: RowOverlap) -> Ints | None:
    """The originals in a table that starts or ends with the whole training table, however coarse the features are."""
    count = len(overlap.training_hashes)
    spare_rows = len(overlap.new_hashes) - count
    for start in (0, spare_rows):
        if spare_rows >= 0 and np.array_equal(overlap.new_hashes[start : start + count], overlap.training_hashes):
            return np.pad(np.arange(count), (start, spare_rows - start), constant_values=_NO_ROW)
    return None


def _hash_keys(keys: Table, names: Sequence[str]) -> Hashes:
    columns = [read_entities(keys, name) for name in names]
    hashes = [column.hash(seed).to_numpy() for seed, column in enumerate(columns) if column is not None]
    return np.asarray(np.sum(hashes, axis=0))

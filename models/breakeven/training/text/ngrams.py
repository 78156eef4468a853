"""Which rows have which n-grams, as a sparse matrix of the n-grams that enough rows share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Floats, Ints
from breakeven.model.coarsening import MIN_SHARED_ROWS
from breakeven.model.form import MAX_TEXT_KEYS
from breakeven.model.text import join_in_blocks
from breakeven.model.text_kernels import Keys, find_keys, index_keys, list_keys


@dataclass(frozen=True)
class NgramMatrix:
    """Row i has the value `scales[i]` in the columns `columns[spans[i, 0]:spans[i, 1]]`, and 0 in the others."""

    keys: Keys  # of the columns, ascending
    columns: NDArray[np.uint32]
    spans: Ints
    scales: Floats

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Self:
        """Hashes normalised texts. No label is needed, so one matrix serves every fold."""
        blocks = [list_keys(*block) for block in join_in_blocks(texts)]
        counts = np.concatenate([block_counts for _, block_counts in blocks])
        keys = _commonest_keys(np.concatenate([block_keys for block_keys, _ in blocks]))
        index = index_keys(keys)

        columns = []
        kept_counts = [np.zeros(1, np.int64)]
        while blocks:  # each block is freed once it is read
            block_keys, block_counts = blocks.pop(0)
            positions = find_keys(index, block_keys)
            is_kept = positions < len(keys)
            columns.append(positions[is_kept])
            kept_counts.append(np.add.reduceat(is_kept, np.cumsum(block_counts) - block_counts, dtype=np.int64))
        bounds = np.concatenate(kept_counts).cumsum()
        return cls(keys, np.concatenate(columns), np.column_stack([bounds[:-1], bounds[1:]]), 1 / np.sqrt(counts))

    def take(self, rows: Ints) -> Self:
        """Some of the rows. Their columns are not copied."""
        return replace(self, spans=self.spans[rows], scales=self.scales[rows])


def _commonest_keys(keys: Keys) -> Keys:
    """The keys that enough rows have, ascending, and no more than a model may hold. It sorts `keys` in place."""
    keys.sort()
    reach = MIN_SHARED_ROWS - 1
    is_first = np.ones(len(keys), np.bool_)
    is_first[1:] = keys[1:] != keys[:-1]
    starts = np.flatnonzero(is_first[:-reach] & (keys[:-reach] == keys[reach:]))
    shared = keys[starts]
    counts = np.searchsorted(keys, shared, side="right") - starts
    return np.sort(shared[np.argsort(-counts, kind="stable")[:MAX_TEXT_KEYS]])

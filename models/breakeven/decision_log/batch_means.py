"""How much less a run of decisions tells of its mean cost than independent ones would, as when fraud comes in bursts.

This is the method of batch means, on the residuals: each decision's realised cost less its expected cost.
"""

from collections.abc import Sequence

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.decision_log.entries import Entries
from breakeven.decision_log.totals import NO_OUTCOME

_BLOCKS = 100  # for each chunk; they are joined into batches once the length of the whole run is known
_BATCHES = 20
_MIN_BATCH_DECISIONS = 10


def sum_residuals(entries: Entries, labels: Ints) -> Floats:
    """Sums the residuals of decisions in order of time, in consecutive blocks. One with no outcome has 0.

    The result is (blocks, 4): a block's number of decisions, and its sums of residuals, of their squares, and of the
    squares that the model expects.
    """
    rows = np.arange(len(labels))
    residuals_by_class = entries.costs_of_taken_actions - entries.expected_cost[:, None]
    residuals_by_class[labels == NO_OUTCOME] = 0
    residuals = residuals_by_class[rows, labels]
    expected_squares = np.vecdot(entries.class_probabilities, residuals_by_class**2)
    starts = np.unique(np.arange(_BLOCKS) * len(rows) // _BLOCKS)
    return np.add.reduceat(np.column_stack([np.ones(len(rows)), residuals, residuals**2, expected_squares]), starts)


def design_effect(block_sums: Sequence[Floats]) -> float:
    """How many times the variance of the mean is that of independent decisions, and at least 1.

    `block_sums` are results of `sum_residuals`, oldest first.
    """
    counts, sums, squares, expected_squares = np.concatenate(block_sums).T
    decisions = counts.sum()
    mean = sums.sum() / decisions
    independent_variance = squares.sum() - decisions * mean**2
    # Until a dear case has come, the residuals are all tiny, and a pattern among them means nothing.
    typical_variance = max(independent_variance, expected_squares.sum())
    if decisions < _BATCHES * _MIN_BATCH_DECISIONS or typical_variance <= 0:
        return 1.0
    batch_of_block = ((np.cumsum(counts) - counts) * _BATCHES // decisions).astype(np.int64)
    deviations = np.bincount(batch_of_block, sums - counts * mean)
    batch_variance = deviations @ deviations * _BATCHES / (_BATCHES - 1)
    return float(1 + max(batch_variance - independent_variance, 0) / typical_variance)

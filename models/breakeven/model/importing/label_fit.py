"""Lets a dataset's labels choose between two ways to feed its rows to a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import TypeVar

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.lazy_imports import pl
from breakeven.model.form import Model
from breakeven.model.scorer import Scorer

Change = TypeVar("Change")

_MAX_ROWS = 4000
_FALSE_ALARM_RATE = 0.01  # of all the changes in one search together


class LabelledRows:
    """A fixed random sample of a dataset's encoded rows, with as many of each class as there are, up to a limit."""

    def __init__(self, model: Model, rows: Floats, labels: pl.Series) -> None:
        rows_per_class = max(_MAX_ROWS // max(labels.n_unique(), 1), 1)
        frame = pl.DataFrame({"code": labels.rank("dense") - 1}).with_row_index("row").drop_nulls()
        shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
        drawn = shuffled.filter(pl.int_range(pl.len()).over("code") < rows_per_class).head(_MAX_ROWS)
        self._rows = rows[drawn["row"].to_numpy()]
        self._codes = drawn["code"].to_numpy().astype(np.int64)
        self._scorer = Scorer(model)

    def find_better(self, changes: Sequence[Change], apply: Callable[[Floats, Change], Floats]) -> Change | None:
        """The change to the rows after which the scores part the classes best, if that gain is beyond chance."""
        if not changes or len(self._rows) == 0:
            return None
        ranks = self._rank(self._rows)
        gains = [self._gain(ranks, self._rank(apply(self._rows, change))) for change in changes]
        least_gain = -NormalDist().inv_cdf(_FALSE_ALARM_RATE / len(changes))
        return changes[int(np.argmax(gains))] if max(gains) > least_gain else None

    def _rank(self, rows: Floats) -> Floats:
        """The rank of each row by each of the model's log-odds, less the mean rank."""
        logits = self._scorer.logits(rows)[:, 1:]
        ranks = np.column_stack([pl.Series(column).rank().to_numpy() for column in logits.T])
        return np.asarray(ranks - ranks.mean(axis=0))

    def _gain(self, before: Floats, after: Floats) -> float:
        """The rise in the variance of the ranks between the classes, in standard errors.

        For two classes that is a paired test of the AUC. It needs no order of the classes.
        """
        class_sums = np.zeros((self._codes.max() + 1, before.shape[1]))
        np.add.at(class_sums, self._codes, before + after)
        class_means = class_sums[self._codes] / np.bincount(self._codes)[self._codes, None]
        gains = (class_means * (after - before)).sum(axis=1)
        standard_error = gains.std() / np.sqrt(len(gains))
        return float(gains.mean() / standard_error) if standard_error > 0 else 0.0

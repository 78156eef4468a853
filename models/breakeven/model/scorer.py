"""Scores rows with a stored model."""

import math

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.jit import compile_for_types_of
from breakeven._base.logits import softmax
from breakeven.model.check import check_model
from breakeven.model.form import Model
from breakeven.model.gaps import GapAppender
from breakeven.model.kernels import compute_logits
from breakeven.model.plan import build_plan
from breakeven.model.values import FeatureReader

_BYTES_PER_CATEGORY = 200  # roughly what a reader's dictionaries take for one
_MAX_SEARCHED_VALUE = 1e300


class Scorer:
    """A model, checked and laid out for scoring. Safe to share between threads.

    `readers` turn a record's values into a row. `size_bytes` is an estimate of the memory that it holds.
    """

    def __init__(self, model: Model) -> None:
        check_model(model)
        self.features = model.features
        self.gaps = model.gaps
        self.extended_features = model.extended_features
        self.append_gaps = GapAppender(model.gaps, len(model.features))
        self.rules = model.rules
        self.history = model.history
        self.readers = [FeatureReader(feature) for feature in model.features]
        self._plan = build_plan(model)
        example_rows = np.empty((2, 2))
        self._compute_logits = compile_for_types_of(compute_logits, example_rows, self._plan)
        category_count = sum(len(feature.categories) for feature in model.features)
        self.size_bytes = sum(array.nbytes for array in self._plan) + _BYTES_PER_CATEGORY * category_count
        self.size_bytes += sum(reader.text_scorer.size_bytes for reader in self.readers if reader.text_scorer)

    def logits(self, rows: Floats) -> Floats:
        """The logits (rows, classes) of `rows` (rows, features). Any further columns of `rows` are ignored."""
        rows = np.ascontiguousarray(rows, np.float64)
        if rows.ndim != 2 or rows.shape[1] < len(self.features):
            raise ValueError(f"expected rows of {len(self.features)} features, got shape {rows.shape}")
        return self._compute_logits(self.append_gaps(rows) if self.gaps else rows, self._plan)

    def logits_of_extended(self, rows: Floats) -> Floats:
        """The logits of `rows` (rows, features + gaps), whose gaps are taken as they are given."""
        rows = np.ascontiguousarray(rows, np.float64)
        if rows.ndim != 2 or rows.shape[1] != len(self.extended_features):
            raise ValueError(f"expected rows of {len(self.extended_features)} numbers, got shape {rows.shape}")
        return self._compute_logits(rows, self._plan)


def find_score_for_probability(scorer: Scorer, probability: float) -> float | None:
    """The input at which a monotone model of one number gives `probability`, or None if it never does.

    It bisects the floats' ordinals and not their values, and so ends within 64 steps at any scale.
    """

    def is_above(ordinal: int) -> bool:
        logits = scorer.logits(np.array([[_float_at(ordinal)]]))
        return bool(softmax(logits)[0, -1] > probability)

    high = int(np.float64(_MAX_SEARCHED_VALUE).view(np.int64))
    low = -high
    is_increasing = is_above(high)
    if is_above(low) == is_increasing:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        if is_above(middle) == is_increasing:
            high = middle
        else:
            low = middle
    return _float_at(low if is_increasing else high)


def _float_at(ordinal: int) -> float:
    """The float that is `ordinal` floats away from zero. Positive floats ascend with their bit patterns."""
    magnitude = float(np.int64(abs(ordinal)).view(np.float64))
    return math.copysign(magnitude, ordinal)

import math

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.jit import for_types_of
from breakeven._base.logits import softmax
from breakeven.model.check import check_model
from breakeven.model.form import Model
from breakeven.model.kernels import logits_of
from breakeven.model.plan import plan_of
from breakeven.model.values import Reader


class Scorer:
    """A model, checked and laid out for scoring. Safe to share between threads."""

    def __init__(self, model: Model) -> None:
        check_model(model)
        self.features, self.rules = model.features, model.rules
        self.readers = [Reader(feature) for feature in model.features]
        self._plan = plan_of(model)
        self._logits_of = for_types_of(logits_of, np.empty((2, 2)), self._plan)
        categories = sum(len(feature.categories) for feature in model.features)
        self.size_bytes = sum(array.nbytes for array in self._plan) + 200 * categories

    def logits(self, rows: Floats) -> Floats:
        """(rows, features) -> (rows, classes). Later columns of `rows` are ignored."""
        rows = np.ascontiguousarray(rows, np.float64)
        if rows.ndim != 2 or rows.shape[1] < len(self.features):
            raise ValueError(f"expected rows of {len(self.features)} features, got shape {rows.shape}")
        return self._logits_of(rows, self._plan)


def score_reaching(scorer: Scorer, probability: float) -> float | None:
    """The value at which a monotone model of one number gives `probability`, if it ever does."""

    def is_above(ordinal: int) -> bool:
        return bool(softmax(scorer.logits(np.array([[value_of(ordinal)]])))[0, -1] > probability)

    def value_of(ordinal: int) -> float:
        """Floats ascend with their bit patterns, so halving ends in 64 steps at any scale."""
        return math.copysign(float(np.int64(abs(ordinal)).view(np.float64)), ordinal)

    highest = int(np.float64(1e300).view(np.int64))
    low, high = -highest, highest
    if (rises := is_above(high)) == is_above(low):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_above(middle) == rises else (middle, high)
    return value_of(low if rises else high)

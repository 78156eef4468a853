import numpy as np

from breakeven.arrays import Floats
from breakeven.scorer.check import check_model
from breakeven.scorer.form import Model
from breakeven.scorer.kernels import logits_of
from breakeven.scorer.plan import plan_of


class Scorer:
    """A model, checked and laid out for scoring. Safe to share between threads."""

    def __init__(self, model: Model) -> None:
        check_model(model)
        self.features = model.features
        self._plan = plan_of(model)
        categories = sum(len(feature.categories) for feature in model.features)
        self.size_bytes = sum(array.nbytes for array in self._plan) + 200 * categories

    def logits(self, rows: Floats) -> Floats:
        """(rows, features) -> (rows, classes). Later columns of `rows` are ignored."""
        rows = np.require(rows, np.float64, ["C", "W"])
        if rows.ndim != 2 or rows.shape[1] < len(self.features):
            raise ValueError(f"expected rows of {len(self.features)} features, got shape {rows.shape}")
        return logits_of(rows, self._plan)

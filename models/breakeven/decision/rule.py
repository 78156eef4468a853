"""A policy's half of a decision, as data: everything after the model's logits."""

import math

import msgspec
import numpy as np

from breakeven.arrays import Floats
from breakeven.decision.choice import THRESHOLD, choose
from breakeven.decision.costs import CostMatrix
from breakeven.decision.priors import log_shift, shifted


class Rule(msgspec.Struct, frozen=True, kw_only=True):
    """The positive class is last."""

    classes: tuple[str, ...]
    costs: CostMatrix
    training_priors: tuple[float, ...]
    priors: tuple[float, ...]
    absent_is_missing: bool = False


class Chooser:
    """A rule, laid out for `choose`."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._shifts = log_shift(np.array(rule.training_priors), np.array(rule.priors))[None]
        self._costs = np.array([rule.costs.cells], np.float64)
        self._prices = np.zeros_like(self._costs[0])

    def choose(self, logits: Floats) -> Floats:
        return choose(logits, self._shifts, self._costs, self._prices)

    def threshold(self) -> float | None:
        """The cut on the corrected probability, where one cut serves every record."""
        cut = float(self.choose(np.zeros((1, len(self.rule.classes))))[THRESHOLD, 0])
        return None if math.isnan(cut) else cut

    def model_threshold(self) -> float | None:
        """The same cut on the model's own probability."""
        if (cut := self.threshold()) is None:
            return None
        return float(
            shifted(np.array([1 - cut, cut]), np.array(self.rule.priors), np.array(self.rule.training_priors))[1]
        )

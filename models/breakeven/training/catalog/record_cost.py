"""A cost that a strategy weighs rows by. It reads only features, or its effect could not be taken out at scoring."""

from collections.abc import Sequence

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import Cell, CostMatrix
from breakeven.decision.formulas.compiler import steps_of
from breakeven.decision.formulas.parser import Formula
from breakeven.errors import InvalidInput, quote, suggestion
from breakeven.model.form import Feature
from breakeven.model.values import Reader
from breakeven.tables.raw import find_column


def feature_place(asked: str, features: Sequence[Feature], *, at: str) -> int:
    names = [feature.name for feature in features]
    if (name := find_column(asked, names)) is None:
        detail = f"{quote(asked)} is not one of the model's features. {suggestion(asked, names)}"
        raise InvalidInput("unknown_field", detail, at=at)
    return names.index(name)


class RecordCost:
    """`places` are those of the features that it reads."""

    def __init__(self, cost: Cell, features: Sequence[Feature], *, at: str) -> None:
        self._cost, self._features, self._at = cost, features, at
        formula = Formula(str(cost), at=at)
        steps = steps_of(formula, lambda node: features[feature_place(node.id, features, at=at)])
        self.places = sorted({features.index(step.field) for step in steps if step.field})

    def of(self, rows: Floats) -> Floats:
        """Within a factor of 100 of the median, so that no row is the whole fit. An unknown cost is the median."""
        fields = tuple(self._features[place] for place in self.places)
        matrix = CostMatrix(("mistake",), ((self._cost,),))
        rule = CompiledPolicy(classes=("any",), costs=matrix, training_priors=(1.0,), priors=(1.0,), fields=fields)
        chooser = Chooser(rule, [Reader(feature) for feature in self._features])
        costs = np.broadcast_to(chooser.costs_of(np.ascontiguousarray(rows))[:, 0, 0], len(rows))
        if not (costs > 0).any():
            detail = f"The cost {quote(self._cost)} is above 0 for no training row, so it can weigh none. Correct it."
            raise InvalidInput("invalid_formula", detail, at=self._at)
        median = np.median(costs[costs > 0])
        return np.asarray(np.where(np.isnan(costs), median, costs).clip(median / 100, median * 100))

"""The cost of a mistake on each record, by which a strategy weights its rows.

It may read only the model's features. Otherwise its effect on the score could not be taken out at scoring.
"""

from collections.abc import Sequence

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import Cell, CostMatrix
from breakeven.decision.formulas.compiler import compile_formula
from breakeven.decision.formulas.parser import Formula
from breakeven.errors import InvalidInput, clip, quote, suggestion
from breakeven.model.form import Feature
from breakeven.model.values import FeatureReader
from breakeven.tables.raw import find_column

# Costs are kept within this factor of their median, so that no single row decides the fit.
_MAX_FACTOR_FROM_MEDIAN = 100


def find_feature_index(name: str, features: Sequence[Feature], *, at: str) -> int:
    """The index of the feature that a user named. Raises InvalidInput, pointing to `at`, if there is none."""
    feature_names = [feature.name for feature in features]
    feature_name = find_column(name, feature_names)
    if feature_name is None:
        raise InvalidInput(
            "unknown_field",
            f"{quote(name)} is not one of the model's features.",
            remedy=suggestion(name, feature_names),
            parts={"field": clip(name)},
            at=at,
        )
    index = feature_names.index(feature_name)
    if features[index].type == "text":
        raise InvalidInput(
            "unknown_field",
            f"{quote(name)} is text, which a strategy's options cannot read.",
            remedy="Name a number or a category.",
            parts={"field": clip(name)},
            at=at,
        )
    return index


class RecordCost:
    """A number or a formula, checked against the model's features. `feature_indices` are those that it reads."""

    def __init__(self, cost: Cell, features: Sequence[Feature], *, at: str) -> None:
        self._cost = cost
        self._features = features
        self._at = at
        formula = Formula(str(cost), at=at)
        steps = compile_formula(formula, lambda node: features[find_feature_index(node.id, features, at=at)])
        self.feature_indices = sorted({features.index(step.field) for step in steps if step.field})

    def evaluate(self, rows: Floats) -> Floats:
        """Each row's cost, clipped to a band around the median. A cost that cannot be computed is the median."""
        costs = self._evaluate_unclipped(rows)
        is_above_zero = costs > 0
        if not is_above_zero.any():
            raise InvalidInput(
                "invalid_formula",
                f"The cost {quote(self._cost)} is above 0 for no training row, so it can weigh none.",
                remedy="Correct it.",
                parts={"formula": clip(self._cost)},
                at=self._at,
            )
        median = np.median(costs[is_above_zero])
        costs = np.where(np.isnan(costs), median, costs)
        return np.asarray(costs.clip(median / _MAX_FACTOR_FROM_MEDIAN, median * _MAX_FACTOR_FROM_MEDIAN))

    def _evaluate_unclipped(self, rows: Floats) -> Floats:
        """Evaluates the formula as scoring would, as the only cell of a policy with one action and one class."""
        compiled_policy = CompiledPolicy(
            classes=("any",),
            costs=CostMatrix(("mistake",), ((self._cost,),)),
            training_priors=(1.0,),
            priors=(1.0,),
            fields=tuple(self._features[index] for index in self.feature_indices),
        )
        chooser = Chooser(compiled_policy, [FeatureReader(feature) for feature in self._features])
        matrices = chooser.costs_of(np.ascontiguousarray(rows))
        return np.broadcast_to(matrices[:, 0, 0], len(rows))

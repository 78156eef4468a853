"""Solves policies on a model that was just fitted, with no server."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from breakeven.evaluation.held_out import build_out_of_fold_sample
from breakeven.evaluation.sample import Sample
from breakeven.model.encode import infer_feature
from breakeven.model.fitted import FittedModel
from breakeven.model.form import Feature
from breakeven.model.scorer import Scorer
from breakeven.policy.solve import solve
from breakeven.policy.spec import PolicySpec
from breakeven.scoring.pipeline import Decider
from breakeven.tables.table import Table


class _CachedDecider(NamedTuple):
    spec_text: str
    decider: Decider


class InMemoryValidationData:
    """The `ValidationData` of a fitted model and its training table. The rows' scores are the out-of-fold ones."""

    def __init__(self, fitted: FittedModel, table: Table, target: str) -> None:
        self._fitted = fitted
        self._table = table
        self._cached: _CachedDecider | None = None
        self.target: str | None = target
        self.classes = fitted.classes
        self.training_priors = np.array(fitted.training_priors)
        self.default_priors = self.training_priors
        self.column_names = [name for name in table.columns if name != target]

    def __getstate__(self) -> dict[str, Any]:
        """Leaves the cached decider out of a pickle, because it holds compiled code."""
        return self.__dict__ | {"_cached": None}

    def feature(self, name: str) -> Feature:
        for feature in self._fitted.model.features:
            if feature.name == name and feature.type != "text":
                return feature
        return infer_feature(name, self._table)

    def has_columns(self, names: Collection[str]) -> bool:
        return set(names) <= set(self.column_names)

    def sample(self, names: Collection[str]) -> Sample:
        return replace(build_out_of_fold_sample(self._fitted.evidence), table=self._table)

    def build_decider(self, spec: PolicySpec) -> Decider:
        """Solves `spec` and returns what decides records by it. The last one is kept, so a repeat is cheap."""
        spec_text = repr(spec)  # The order of actions matters, and equal dicts may differ in order.
        cached = self._cached
        if cached is not None and cached.spec_text == spec_text:
            return cached.decider
        scorer = Scorer(self._fitted.model) if cached is None else cached.decider.scorer
        decider = Decider(scorer, solve(spec, self).chooser.compiled_policy)
        self._cached = _CachedDecider(spec_text, decider)
        return decider

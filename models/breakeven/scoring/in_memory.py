"""A model that was just fitted, with its table, to solve policies on with no server."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from breakeven.evaluation.held_out import sample_of_out_of_fold
from breakeven.evaluation.sample import Sample
from breakeven.model.encode import feature_of
from breakeven.model.fitted import Fitted
from breakeven.model.form import Feature
from breakeven.model.scorer import Scorer
from breakeven.policy.solve import solve
from breakeven.policy.spec import PolicySpec
from breakeven.scoring.pipeline import Decider
from breakeven.tables.table import Table


class InMemoryValidationData:
    """A `policy.terms.Basis`. It remembers the last terms that it solved."""

    def __init__(self, fitted: Fitted, table: Table, target: str) -> None:
        self._fitted, self._table = fitted, table
        self.target: str | None = target
        self.classes = fitted.classes
        self.training_priors = self.default_priors = np.array(fitted.training_priors)
        self.names = [name for name in table.columns if name != target]
        self._last: tuple[str, Decider] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Compiled code stays behind."""
        return vars(self) | {"_last": None}

    def feature(self, name: str) -> Feature:
        return next((each for each in self._fitted.model.features if each.name == name), None) or feature_of(
            name, self._table
        )

    def has_columns(self, names: Collection[str]) -> bool:
        return set(names) <= set(self.names)

    def sample(self, names: Collection[str]) -> Sample:
        return replace(sample_of_out_of_fold(self._fitted.evidence), table=self._table)

    def decider(self, terms: PolicySpec) -> Decider:
        last = self._last
        if last is None or last[0] != repr(terms):  # as text, because the order of actions matters
            scorer = Scorer(self._fitted.model) if last is None else last[1].scorer
            last = self._last = repr(terms), Decider(scorer, solve(terms, self).chooser.rule)
        return last[1]

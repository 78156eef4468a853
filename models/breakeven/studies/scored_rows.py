"""Lets a study solve a policy on rows that it has scored itself, with no model version."""

from collections.abc import Callable, Collection
from dataclasses import replace

from breakeven._base.arrays import Floats
from breakeven.decision.priors import class_priors
from breakeven.evaluation.sample import Sample
from breakeven.model.encode import infer_feature
from breakeven.model.fitted import class_shares
from breakeven.model.form import Feature
from breakeven.tables.table import Table
from breakeven.training.options import TrainingOptions


class ScoredRows:
    """The `ValidationData` of the rows `scored`. `load` reads the named ones of `columns`.

    `training_priors` are by default the class shares of those rows.
    """

    def __init__(
        self,
        scored: Sample,
        classes: tuple[str, ...],
        options: TrainingOptions,
        columns: Collection[str],
        load: Callable[[Collection[str]], Table],
        *,
        training_priors: Floats | None = None,
    ) -> None:
        self._scored = scored
        self._load = load
        self.classes = classes
        self.target: str | None = options.target
        self.column_names = [name for name in columns if name != options.target]
        if training_priors is None:
            training_priors = class_shares(scored.labels, scored.weights, len(classes))
        self.training_priors = training_priors
        self.default_priors = self.training_priors
        if options.prior is not None:
            self.default_priors = class_priors(options.prior, classes, self.training_priors)

    def feature(self, name: str) -> Feature:
        return infer_feature(name, self._load([name]))

    def has_columns(self, names: Collection[str]) -> bool:
        return set(names) <= set(self.column_names)

    def sample(self, names: Collection[str]) -> Sample:
        if not names:
            return self._scored
        return replace(self._scored, table=self._load(names))

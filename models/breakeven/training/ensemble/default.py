"""The default ensemble: which base learners are fitted, and how much of the serving budget each may use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Floats
from breakeven.training.base_learners.additive import AdditiveModel
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, Estimator, FitLearner, StoredScore
from breakeven.training.base_learners.boosting import BoostingParams, StochasticBoosting, estimate_relevance
from breakeven.training.base_learners.forest import ExtraTrees
from breakeven.training.base_learners.network import NetworkEnsemble
from breakeven.training.base_learners.rbf import RbfRegression
from breakeven.training.base_learners.tree_kernels import TreeParams
from breakeven.training.ensemble.stack import Blend, OutOfFoldScores, fit_weighted_blend
from breakeven.training.labels import target_classes
from breakeven.training.options import Effort
from breakeven.training.preprocessing.inputs import EncodedRows
from breakeven.training.validation.sample import TrainingSample

# The serving budget: how many splits all of a model's trees may have together.
MAX_SPLITS = 15_000
_MIN_FAST_SPLITS_PER_TARGET = 500
_MIN_SHARP_SPLITS = 1_500

# With fewer rare rows, what a network adds is less than the error in its weight.
_MIN_RARE_ROWS_FOR_NETWORKS = 150
# With fewer, the peaks of a forest's score are the rare rows themselves.
_MIN_RARE_ROWS_FOR_FOREST = 20

# Boosting for many weak effects, spread over all inputs.
_BROAD = BoostingParams(
    rounds=250,
    learning_rate=0.06,
    tree=TreeParams(max_depth=5, l2=5.0, temperature=0.5, min_gain=0.0, input_share=0.3),
    row_share=1.5,
    max_splits=5_000,
)
# Boosting for a few strong rules and pockets among noise.
_SHARP = BoostingParams(
    rounds=250,
    learning_rate=0.05,
    tree=TreeParams(max_depth=6, l2=2.0, temperature=1.0, min_gain=8.0, input_share=0.6),
    focus=0.35,
    max_splits=7_000,
)
# The only base learner at the effort "fast".
FAST_BOOSTING = BoostingParams(
    rounds=120,
    learning_rate=0.12,
    tree=TreeParams(max_depth=4, l2=5.0, temperature=2.0, min_gain=0.0, input_share=0.5),
    max_splits=2_000,
)


class DefaultEnsemble:
    """The `natural` strategy: several base learners fitted on the rows as they are, and a weighted sum of them."""

    def __init__(self, sample: TrainingSample, effort: Effort) -> None:
        class_counts = np.bincount(sample.codes[sample.draw_fitted_rows()])
        rare_rows = int(class_counts.sum() - class_counts.max())
        self.learners = _choose_learners(effort, n_classes=sample.n_classes, rare_rows=rare_rows)
        prior_weights = np.array([learner.prior_weight for learner in self.learners])
        self._prior_shares = prior_weights / prior_weights.sum()
        self.steps = len(self.learners)

    def fit(self, problem: BinaryProblem, rng: Generator, tick: Callable[[], None]) -> list[Estimator]:
        relevance_rng, *learner_rngs = rng.spawn(1 + len(self.learners))
        if len(self.learners) > 1:  # a lone learner is boosting, which does not read the relevance
            problem = replace(problem, relevance=estimate_relevance(problem, relevance_rng))
        estimators: list[Estimator] = []
        for learner, learner_rng in zip(self.learners, learner_rngs, strict=True):
            estimators.append(ShiftedEstimator(learner.fit(problem, learner_rng), problem.chosen_shift))
            tick()
        return estimators

    def blend(self, out_of_fold: OutOfFoldScores) -> Blend:
        return fit_weighted_blend(out_of_fold, self._prior_shares)


class WeightedLearner(NamedTuple):
    """A base learner, and its weight relative to the others before any out-of-fold prediction is seen."""

    name: str
    fit: FitLearner
    prior_weight: float


def _choose_learners(effort: Effort, *, n_classes: int, rare_rows: int) -> list[WeightedLearner]:
    """Lists the base learners to fit for each target class. `rare_rows` counts those outside the largest class."""
    n_targets = len(target_classes(n_classes))
    if effort == "fast":
        fast_splits = max(FAST_BOOSTING.max_splits // n_targets, _MIN_FAST_SPLITS_PER_TARGET)
        return [WeightedLearner("boosting", _boosting_learner(FAST_BOOSTING, fast_splits), prior_weight=1)]
    if n_classes > 2:
        return [
            WeightedLearner("curves", AdditiveModel, prior_weight=1),
            WeightedLearner("broad boosting", _boosting_learner(_BROAD, MAX_SPLITS // n_targets), prior_weight=1),
        ]

    # Sharp rules gain most from more data, so their part of the budget grows with it, at the forest's expense.
    sharp_splits = int(np.clip(rare_rows // 2, _MIN_SHARP_SPLITS, _SHARP.max_splits))
    forest_splits = MAX_SPLITS - _BROAD.max_splits - sharp_splits
    learners = [
        WeightedLearner("curves", AdditiveModel, prior_weight=6),
        WeightedLearner("broad boosting", _boosting_learner(_BROAD, _BROAD.max_splits), prior_weight=4),
        WeightedLearner("sharp boosting", _boosting_learner(_SHARP, sharp_splits), prior_weight=1),
    ]
    if rare_rows >= _MIN_RARE_ROWS_FOR_FOREST:
        learners.append(WeightedLearner("forest", partial(ExtraTrees, max_splits=forest_splits), prior_weight=4))
    learners.append(WeightedLearner("neighbours", RbfRegression, prior_weight=4))
    if rare_rows >= _MIN_RARE_ROWS_FOR_NETWORKS:
        learners.append(WeightedLearner("networks", NetworkEnsemble, prior_weight=1))
    return learners


def _boosting_learner(params: BoostingParams, max_splits: int) -> FitLearner:
    return partial(StochasticBoosting, params=replace(params, max_splits=max_splits))


@dataclass(frozen=True)
class ShiftedEstimator:
    """A fitted base learner with a constant added, so that its scores count from the natural rows' log-odds.

    Chosen rows are a larger part of a fold's training rows than of the final fit's. Without the shift, the two would
    score on different levels.
    """

    estimator: Estimator
    shift: float

    def scores(self, encoded: EncodedRows) -> Floats:
        return self.estimator.scores(encoded) + self.shift

    def stored(self, candidate: int, index_column: ColumnIndexer) -> StoredScore:
        stored = self.estimator.stored(candidate, index_column)
        return replace(stored, bias=stored.bias + self.shift)

"""Which members are fitted, and how much of the serving budget each may use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Floats
from breakeven.training.base_learners.additive import Additive
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, Learner, Problem, Stored
from breakeven.training.base_learners.boosting import Boosting, Schedule, survey
from breakeven.training.base_learners.forest import Forest
from breakeven.training.base_learners.growing import Growth
from breakeven.training.base_learners.neighbours import Neighbours
from breakeven.training.base_learners.network import Networks
from breakeven.training.inputs import Encoded
from breakeven.training.options import Effort
from breakeven.training.sample import TrainingSample
from breakeven.training.stack import Blend, HeldOut, targets_of, weighted_blend

MOST_SPLITS = 15_000

# With fewer rare rows, what a network adds is less than the error in its weight.
_RARE_ROWS_FOR_NETWORKS = 150

# Many weak effects, spread over all inputs.
_BROAD = Schedule(
    rounds=250,
    learning_rate=0.06,
    growth=Growth(depth=5, l2=5.0, temperature=0.5, min_gain=0.0, input_share=0.3),
    row_share=1.5,
    most_splits=5_000,
)
# A few strong rules and pockets among noise.
_SHARP = Schedule(
    rounds=250,
    learning_rate=0.07,
    growth=Growth(depth=6, l2=2.0, temperature=3.0, min_gain=3.0, input_share=0.4),
    focus=0.5,
    most_splits=7_000,
)
FAST = Schedule(
    rounds=120,
    learning_rate=0.12,
    growth=Growth(depth=4, l2=5.0, temperature=2.0, min_gain=0.0, input_share=0.5),
    most_splits=2_000,
)


@dataclass(frozen=True)
class _Shifted:
    """Chosen rows weigh more in a fold than in the final fit, so scores are measured from the natural rows alone."""

    estimator: Estimator
    shift: float

    def scores(self, encoded: Encoded) -> Floats:
        return self.estimator.scores(encoded) + self.shift

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        stored = self.estimator.stored(candidate, place)
        return replace(stored, bias=stored.bias + self.shift)


class DefaultEnsemble:
    """The `natural` strategy: several members on the rows as they are, and their stack."""

    def __init__(self, sample: TrainingSample, effort: Effort) -> None:
        counts = np.bincount(sample.codes[sample.thinned()])
        recipe = recipe_for(effort, classes=sample.classes, rare_rows=int(counts.sum() - counts.max()))
        self.learners, self.shares = list(recipe), np.array(list(recipe.values())) / sum(recipe.values())
        self.steps = len(self.learners)

    def fit(self, problem: Problem, rng: Generator, tick: Callable[[], None]) -> list[Estimator]:
        first, *rngs = rng.spawn(1 + len(self.learners))
        if len(self.learners) > 1:
            problem = replace(problem, relevance=survey(problem, first))
        estimators: list[Estimator] = []
        for learner, own in zip(self.learners, rngs, strict=True):
            estimators.append(_Shifted(learner(problem, own), problem.chosen_shift))
            tick()
        return estimators

    def blend(self, held: HeldOut) -> Blend:
        return weighted_blend(held, self.shares)


def recipe_for(effort: Effort, *, classes: int, rare_rows: int) -> dict[Learner, float]:
    """The members for each target, with their relative weights before any evidence.

    `rare_rows` counts the fitted rows outside the largest class.
    """
    targets = len(targets_of(classes))
    if effort == "fast":
        return {_boosting(FAST, max(FAST.most_splits // targets, 500)): 1}
    if classes > 2:
        return {Additive: 1, _boosting(_BROAD, MOST_SPLITS // targets): 1}
    # Rules gain most from more data, so their part of the budget grows with it, at the forest's expense.
    sharp = int(np.clip(rare_rows // 2, 1_500, _SHARP.most_splits))
    recipe: dict[Learner, float] = {
        Additive: 6,
        _boosting(_BROAD, _BROAD.most_splits): 4,
        _boosting(_SHARP, sharp): 1,
        partial(Forest, most_splits=MOST_SPLITS - _BROAD.most_splits - sharp): 4,
        Neighbours: 4,
    }
    if rare_rows >= _RARE_ROWS_FOR_NETWORKS:
        recipe[Networks] = 1
    return recipe


def _boosting(schedule: Schedule, most_splits: int) -> Learner:
    return partial(Boosting, schedule=replace(schedule, most_splits=most_splits))

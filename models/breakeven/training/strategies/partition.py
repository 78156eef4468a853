"""Chan and Stolfo: the common rows are dealt into parts, and each part is learned with all the rare rows.

So each model sees a level mix and no row is wasted. A meta-learner, fitted on rows that they did not see, weighs them.
"""

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats
from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Partition
from breakeven.training.stack import fit_weights
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.mixing import mean, weighted
from breakeven.training.strategies.rows import is_rare, take

_META_FOLDS = 4
_PULL_TOGETHER, _PULL_OF_TOTAL = 50.0, 1.0


def fit(problem: Problem, rng: Generator, options: Partition) -> Estimator:
    parts = parts_of(problem, options.parts, rng)

    def models(among: Flags) -> list[Estimator]:
        return [fit_plain(options.learner, take(problem, part & among), rng) for part in parts]

    is_positive, for_meta = problem.data.is_positive, problem.data.groups % _META_FOLDS == 0
    sets = [for_meta, *(part & ~for_meta for part in parts)]
    if any(np.bincount(is_positive[own], minlength=2).min() < 2 for own in sets):
        return mean(models(np.ones_like(for_meta)))
    weights, bias = meta_weights(models(~for_meta), take(problem, for_meta))
    return weighted(models(np.ones_like(for_meta)), weights, bias)


def parts_of(problem: Problem, most: int, rng: Generator) -> list[Flags]:
    rare = is_rare(problem)
    count = min(round((~rare).sum() / rare.sum()), most)
    part_of = np.full(len(rare), -1)
    part_of[~rare] = rng.permutation((~rare).sum()) % count
    return [rare | (part_of == part) for part in range(count)]


def meta_weights(models: list[Estimator], held: Problem) -> tuple[Floats, float]:
    count = len(models)
    return fit_weights(
        np.array([model.scores(held.encoded)[-1] for model in models]),
        held.data.is_positive,
        held.data.weights,
        centre=np.full(count, 1 / count),
        precision=_PULL_TOGETHER * count * (np.eye(count) - 1 / count) + _PULL_OF_TOTAL,
        floors=np.zeros(count),
    )

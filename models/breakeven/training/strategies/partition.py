"""Chan and Stolfo's partitioning: the common rows are dealt into parts, and each is learned with all the rare rows.

So each model sees a level mix and no row is wasted. A meta-learner, fitted on rows that they did not see, weights them.
"""

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats
from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.base_learners.logistic_loss import fit_bounded_logistic
from breakeven.training.catalog.options import PartitionOptions
from breakeven.training.strategies.mixing import average_of, weighted_sum_of
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import count_common_rows, rare_mask, take_rows

# One group in this many is held out for the meta-learner.
_META_FOLDS = 4
# Precisions of the Gaussian prior on the meta-learner's weights. It draws them together, and their sum towards 1.
_SHRINKAGE_TO_EQUAL = 50.0
_SHRINKAGE_OF_SUM = 1.0


def fit(problem: BinaryProblem, rng: Generator, options: PartitionOptions) -> Estimator:
    def fit_models(masks: list[Flags]) -> list[Estimator]:
        return [fit_plain(options.learner, take_rows(problem, mask), rng) for mask in masks]

    parts = _deal_parts(problem, options.parts, rng)
    is_held_out = problem.data.groups % _META_FOLDS == 0
    inner_parts = [part & ~is_held_out for part in parts]
    if not all(_has_two_of_each_class(problem, mask) for mask in (is_held_out, *inner_parts)):
        return average_of(fit_models(parts))
    weights, bias = fit_meta_learner(fit_models(inner_parts), take_rows(problem, is_held_out))
    return weighted_sum_of(fit_models(parts), weights, bias)


def fit_meta_learner(models: list[Estimator], held_out: BinaryProblem) -> tuple[Floats, float]:
    """Stacks the models' last candidates by logistic regression. Returns their weights, none negative, and a bias."""
    count = len(models)
    return fit_bounded_logistic(
        np.array([model.scores(held_out.encoded)[-1] for model in models]),
        held_out.data.is_positive,
        held_out.data.weights,
        centre=np.full(count, 1 / count),
        precision=_SHRINKAGE_TO_EQUAL * count * (np.eye(count) - 1 / count) + _SHRINKAGE_OF_SUM,
        floors=np.zeros(count),
    )


def _deal_parts(problem: BinaryProblem, max_parts: int, rng: Generator) -> list[Flags]:
    """A mask for each part: all the rare rows, and an equal random share of the common ones."""
    is_rare = rare_mask(problem)
    common_count = count_common_rows(problem)
    part_count = min(round(common_count / problem.rare_rows), max_parts)
    part_of_row = np.full(len(is_rare), -1)
    part_of_row[~is_rare] = rng.permutation(common_count) % part_count
    return [is_rare | (part_of_row == part) for part in range(part_count)]


def _has_two_of_each_class(problem: BinaryProblem, mask: Flags) -> bool:
    return bool(np.bincount(problem.data.is_positive[mask], minlength=2).min() >= 2)

"""Subsets, reweightings and resamplings of a problem's training rows. Each function leaves its argument unchanged."""

from dataclasses import replace
from typing import Protocol

import numpy as np
from imblearn.over_sampling import RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.training.base_learners.base import BinaryProblem
from breakeven.training.preprocessing.inputs import EncodedRows
from breakeven.training.strategies.base import draw_seed

# The labels under which imbalanced-learn's samplers see the two classes.
COMMON = 0
RARE = 1

# Over-sampling may double this many.
_MAX_ROWS_TO_OVERSAMPLE = 50_000


class IndexSampler(Protocol):
    """A sampler of imbalanced-learn that picks real rows, and records which."""

    sample_indices_: Ints

    def fit_resample(self, points: Floats, labels: Ints, /) -> object: ...


def rare_mask(problem: BinaryProblem) -> Flags:
    """Marks the rows of the class that has fewer. In a tie, that is the positive class."""
    is_positive = problem.data.is_positive
    if 2 * is_positive.sum() <= len(is_positive):
        return is_positive
    return ~is_positive


def count_common_rows(problem: BinaryProblem) -> int:
    return len(problem.data.rows) - problem.rare_rows


def count_rare_rows_to_add(problem: BinaryProblem, ratio: float) -> int:
    """How many more rare rows would give `ratio` of them for each common row; 0 if there are enough."""
    return max(round(ratio * count_common_rows(problem)) - problem.rare_rows, 0)


def take_rows(problem: BinaryProblem, selection: Ints | Flags) -> BinaryProblem:
    """The problem with only these rows, which are given by a mask or by indices that may repeat."""
    data = problem.data.take(selection)
    return replace(
        problem,
        data=data,
        encoded=EncodedRows(data.rows, problem.encoded.values[:, selection], problem.encoded.bins[:, selection]),
    )


def reweight(problem: BinaryProblem, factors: Floats) -> BinaryProblem:
    """Multiplies each row's weight by its factor. The total stays, so that a learner's penalties mean what they did."""
    weights = problem.data.weights * factors
    return _with_weights(problem, weights * problem.data.weights.sum() / weights.sum())


def limit_rows(problem: BinaryProblem, max_rows: int, rng: Generator) -> BinaryProblem:
    """A random subset of at most `max_rows`, whose weights make up for the rows left out.

    The rare class is kept whole, unless it would fill more than half of the subset.
    """
    is_rare = rare_mask(problem)
    if len(is_rare) <= max_rows:
        return problem
    rare_count = min(int(is_rare.sum()), max_rows // 2)
    indices = []
    factors = []
    for in_class, count in ((is_rare, rare_count), (~is_rare, max_rows - rare_count)):
        class_indices = np.flatnonzero(in_class)
        indices.append(rng.choice(class_indices, count, replace=False))
        factors.append(np.full(count, len(class_indices) / count))
    subset = take_rows(problem, np.concatenate(indices))
    return _with_weights(subset, subset.data.weights * np.concatenate(factors))


def draw_distinct_rows(problem: BinaryProblem, mask: Flags, max_rows: int, rng: Generator) -> Ints:
    """Draws up to `max_rows` indices from the masked rows, by their weights and without replacement."""
    indices = np.flatnonzero(mask)
    weights = problem.data.weights[indices]
    return rng.choice(indices, min(max_rows, len(indices)), replace=False, p=weights / weights.sum())


def resample_to_unit_weights(problem: BinaryProblem, rng: Generator) -> BinaryProblem:
    """As many rows of each class as before, each of weight 1. Where weights differ, rows are drawn by them."""
    normalised = _normalise_class_weights(problem)
    if np.allclose(normalised.data.weights, 1):
        return normalised
    data = problem.data
    indices = []
    for in_class in (data.is_positive, ~data.is_positive):
        class_indices = np.flatnonzero(in_class)
        weights = data.weights[class_indices]
        indices.append(rng.choice(class_indices, len(class_indices), p=weights / weights.sum()))
    return _with_weights(take_rows(problem, np.concatenate(indices)), np.ones(len(data.rows)))


def prepare_to_oversample(problem: BinaryProblem, rng: Generator) -> BinaryProblem:
    """Cuts a large problem down, and scales its weights so that the numbers of rows alone set the class mix."""
    return _normalise_class_weights(limit_rows(problem, _MAX_ROWS_TO_OVERSAMPLE, rng))


def oversample(problem: BinaryProblem, ratio: float, rng: Generator) -> BinaryProblem:
    """Repeats rare rows at random, until there are `ratio` of them for each common row."""
    problem = prepare_to_oversample(problem, rng)
    rare_count = problem.rare_rows + count_rare_rows_to_add(problem, ratio)
    sampler = RandomOverSampler(sampling_strategy={RARE: rare_count}, random_state=draw_seed(rng))
    return apply_sampler(problem, sampler)


def undersample(problem: BinaryProblem, ratio: float, rng: Generator) -> BinaryProblem:
    """Drops common rows at random, until there are `ratio` rare rows for each."""
    common_count = min(round(problem.rare_rows / ratio), count_common_rows(problem))
    sampler = RandomUnderSampler(sampling_strategy={COMMON: common_count}, random_state=draw_seed(rng))
    return apply_sampler(problem, sampler)


def apply_sampler(problem: BinaryProblem, sampler: IndexSampler, points: Floats | None = None) -> BinaryProblem:
    """The rows that the sampler picks, or all rows if it would leave fewer than two common ones.

    Only a sampler that measures distances needs `points`, (rows, dimensions).
    """
    is_rare = rare_mask(problem)
    if points is None:
        points = np.zeros((len(is_rare), 1))
    sampler.fit_resample(points, np.where(is_rare, RARE, COMMON))
    picked = sampler.sample_indices_
    if np.count_nonzero(~is_rare[picked]) < 2:
        return problem
    return take_rows(problem, picked)


def _normalise_class_weights(problem: BinaryProblem) -> BinaryProblem:
    """Scales the weights to a mean of 1 in each class."""
    labels = problem.data.is_positive.astype(np.int64)
    weights = problem.data.weights
    factor_by_class = np.bincount(labels) / np.bincount(labels, weights)
    return _with_weights(problem, weights * factor_by_class[labels])


def _with_weights(problem: BinaryProblem, weights: Floats) -> BinaryProblem:
    return replace(problem, data=replace(problem.data, weights=weights))

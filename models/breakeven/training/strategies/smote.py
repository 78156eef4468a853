"""SMOTE: adds synthetic rare rows, each on the line from a rare row to one of its neighbours."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from imblearn.over_sampling import SMOTE
from numpy.random import Generator
from sklearn.metrics import pairwise_distances_argmin

from breakeven._base.arrays import Floats, Ints
from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import SmoteOptions
from breakeven.training.strategies.base import draw_seed
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import (
    COMMON,
    RARE,
    count_rare_rows_to_add,
    prepare_to_oversample,
    rare_mask,
    take_rows,
)

# The most rare rows between which synthetic ones are made.
_MAX_PARENTS = 5_000


class AugmentedProblem(NamedTuple):
    """A problem whose real rows are followed by synthetic ones, and the real row nearest to each synthetic one."""

    problem: BinaryProblem
    nearest_real_rows: Ints


def fit(problem: BinaryProblem, rng: Generator, options: SmoteOptions) -> Estimator:
    problem = prepare_to_oversample(problem, rng)
    count = count_rare_rows_to_add(problem, options.ratio)
    augmented = add_synthetic_rows(problem, count, options.neighbours, rng)
    return fit_plain(options.learner, augmented.problem, rng)


def add_synthetic_rows(problem: BinaryProblem, count: int, neighbours: int, rng: Generator) -> AugmentedProblem:
    """Appends `count` synthetic rare rows.

    Only numbers are interpolated. Categories, missing-value indicators and the weight come from the nearest real row.
    """
    if count == 0:
        return AugmentedProblem(problem, np.empty(0, np.int64))
    parents = rng.permutation(np.flatnonzero(rare_mask(problem)))[:_MAX_PARENTS]
    parent_points = problem.encoded.values[:, parents].T
    synthetic_points = _interpolate(parent_points, count, neighbours, rng)
    nearest_real_rows = parents[pairwise_distances_argmin(synthetic_points, parent_points)]

    # Each synthetic row starts as a copy of its nearest real row, and then has its numbers overwritten.
    real_count = len(problem.data.rows)
    augmented = take_rows(problem, np.append(np.arange(real_count), nearest_real_rows))
    values = augmented.encoded.values
    is_number = [learner_input.kind == "number" for learner_input in problem.encoder.inputs]
    values[is_number, real_count:] = synthetic_points.T[is_number]
    encoded = problem.encoder.add_bins(augmented.data.rows, values)
    return AugmentedProblem(replace(augmented, encoded=encoded), nearest_real_rows)


def _interpolate(points: Floats, count: int, neighbours: int, rng: Generator) -> Floats:
    """Makes `count` new points between `points` and their neighbours, (count, inputs)."""
    sampler = SMOTE(
        sampling_strategy={RARE: len(points) + count},
        k_neighbors=min(neighbours, len(points) - 1),
        random_state=draw_seed(rng),
    )
    # The sampler insists on a second class, of which it reads nothing, so it gets one dummy row.
    labels = np.append(np.full(len(points), RARE), COMMON)
    resampled_points, _ = sampler.fit_resample(np.vstack([points, points[:1]]), labels)
    return np.asarray(resampled_points[-count:])

"""Other sets of training rows, made from a problem's own. The *rare* side is the one with fewer rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from imblearn.over_sampling import RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.training.base_learners.base import Problem
from breakeven.training.inputs import Encoded, Labelled
from breakeven.training.strategies.base import seed_from

# Over-sampling may double them.
MOST_OVERSAMPLED_ROWS = 50_000


def is_rare(problem: Problem) -> Flags:
    is_positive = problem.data.is_positive
    return is_positive if 2 * is_positive.sum() <= len(is_positive) else ~is_positive


def take(problem: Problem, places: Ints | Flags) -> Problem:
    data, encoded = problem.data, problem.encoded
    own = Labelled(data.rows[places], data.is_positive[places], data.weights[places], data.groups[places])
    return replace(problem, data=own, encoded=Encoded(own.rows, encoded.values[:, places], encoded.bins[:, places]))


def reweighted(problem: Problem, factors: Floats) -> Problem:
    """The total weight stays, so that a learner's penalties mean what they did."""
    weights = problem.data.weights * factors
    return _with_weights(problem, weights * problem.data.weights.sum() / weights.sum())


def at_most(problem: Problem, rows: int, rng: Generator) -> Problem:
    """A random part that spares the rare side up to half of `rows`. Its weights make up for the rows left out."""
    rare = is_rare(problem)
    if len(rare) <= rows:
        return problem
    kept = min(int(rare.sum()), rows // 2)
    sides = [(np.flatnonzero(rare), kept), (np.flatnonzero(~rare), rows - kept)]
    part = take(problem, np.concatenate([rng.choice(own, count, replace=False) for own, count in sides]))
    factors = np.concatenate([np.full(count, len(own) / count) for own, count in sides])
    return _with_weights(part, part.data.weights * factors)


def counted(problem: Problem) -> Problem:
    """Each side's weights get a mean of 1, so that the numbers of rows alone set the mix."""
    sides, weights = problem.data.is_positive.astype(np.int64), problem.data.weights
    return _with_weights(problem, weights * (np.bincount(sides) / np.bincount(sides, weights))[sides])


def drawn(problem: Problem, side: Flags, count: int, rng: Generator) -> Ints:
    """Up to `count` different rows of one side, by their weights."""
    own = np.flatnonzero(side)
    weights = problem.data.weights[own]
    return rng.choice(own, min(count, len(own)), replace=False, p=weights / weights.sum())


def unweighted(problem: Problem, rng: Generator) -> Problem:
    """As many rows of each side, drawn by their weights if those differ, and each of weight 1."""
    data = problem.data
    if np.allclose(counted(problem).data.weights, 1):
        return counted(problem)
    sides = [np.flatnonzero(data.is_positive), np.flatnonzero(~data.is_positive)]
    places = [rng.choice(own, len(own), p=data.weights[own] / data.weights[own].sum()) for own in sides]
    return _with_weights(take(problem, np.concatenate(places)), np.ones(len(data.rows)))


def rare_rows_wanted(problem: Problem, ratio: float) -> int:
    """Never fewer than there are."""
    return max(round(ratio * (len(problem.data.rows) - problem.rare_rows)), problem.rare_rows)


def oversampled(problem: Problem, ratio: float, rng: Generator) -> Problem:
    problem = counted(at_most(problem, MOST_OVERSAMPLED_ROWS, rng))
    wanted = {1: rare_rows_wanted(problem, ratio)}
    return sampled(problem, RandomOverSampler(sampling_strategy=wanted, random_state=seed_from(rng)))


def undersampled(problem: Problem, ratio: float, rng: Generator) -> Problem:
    wanted = {0: min(round(problem.rare_rows / ratio), len(problem.data.rows) - problem.rare_rows)}
    return sampled(problem, RandomUnderSampler(sampling_strategy=wanted, random_state=seed_from(rng)))


def sampled(problem: Problem, sampler: Any, points: Floats | None = None) -> Problem:
    """The rows that a sampler of imbalanced-learn picks, to which the rare side is class 1.

    Where it would leave fewer than two common rows, all rows.
    """
    rare = is_rare(problem)
    sampler.fit_resample(np.zeros((len(rare), 1)) if points is None else points, rare.astype(np.int64))
    return take(problem, sampler.sample_indices_) if (~rare[sampler.sample_indices_]).sum() > 1 else problem


def _with_weights(problem: Problem, weights: Floats) -> Problem:
    return replace(problem, data=replace(problem.data, weights=weights))

"""A rare and a common row that are each other's nearest neighbour form a Tomek link. The common one is dropped."""

from typing import Any

from imblearn.under_sampling import TomekLinks
from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Wrapper
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.rows import at_most, sampled
from breakeven.training.strategies.space import Space

# Every row is measured against every other.
_MOST_ROWS = 20_000


def fit(problem: Problem, rng: Generator, options: Wrapper) -> Estimator:
    return fit_plain(options.learner, cleaned(problem, TomekLinks(sampling_strategy=[0]), rng), rng)


def cleaned(problem: Problem, sampler: Any, rng: Generator) -> Problem:
    part = at_most(problem, _MOST_ROWS, rng)
    return sampled(part, sampler, Space.of(part).points(part.encoded))

"""Tomek links: where a rare and a common row are each other's nearest neighbour, the common one is dropped."""

from imblearn.under_sampling import TomekLinks
from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import WrapperOptions
from breakeven.training.strategies.distances import DistanceSpace
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import COMMON, IndexSampler, apply_sampler, limit_rows

# Every row is measured against every other.
_MAX_ROWS = 20_000


def fit(problem: BinaryProblem, rng: Generator, options: WrapperOptions) -> Estimator:
    sampler = TomekLinks(sampling_strategy=[COMMON])
    return fit_plain(options.learner, clean_by_neighbours(problem, sampler, rng), rng)


def clean_by_neighbours(problem: BinaryProblem, sampler: IndexSampler, rng: Generator) -> BinaryProblem:
    """Applies a sampler that judges rows by their nearest neighbours, to a bounded subset of the rows."""
    subset = limit_rows(problem, _MAX_ROWS, rng)
    points = DistanceSpace.fit(subset).project(subset.encoded)
    return apply_sampler(subset, sampler, points)

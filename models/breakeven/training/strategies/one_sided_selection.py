"""One-sided selection: drops redundant common rows, and then those in Tomek links.

A common row is redundant if its nearest neighbour, among the rare rows and one random common row, gets its class right.
"""

from imblearn.under_sampling import OneSidedSelection
from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import WrapperOptions
from breakeven.training.strategies.base import draw_seed
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import COMMON
from breakeven.training.strategies.tomek_links import clean_by_neighbours


def fit(problem: BinaryProblem, rng: Generator, options: WrapperOptions) -> Estimator:
    sampler = OneSidedSelection(sampling_strategy=[COMMON], random_state=draw_seed(rng))
    return fit_plain(options.learner, clean_by_neighbours(problem, sampler, rng), rng)

"""Keeps the common rows that one of them and the rare rows would misjudge as nearest neighbours, less Tomek links."""

from imblearn.under_sampling import OneSidedSelection
from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Wrapper
from breakeven.training.strategies.base import seed_from
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.tomek_links import cleaned


def fit(problem: Problem, rng: Generator, options: Wrapper) -> Estimator:
    sampler = OneSidedSelection(sampling_strategy=[0], random_state=seed_from(rng))
    return fit_plain(options.learner, cleaned(problem, sampler, rng), rng)

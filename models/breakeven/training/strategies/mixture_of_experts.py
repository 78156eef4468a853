"""After Estabrooks and Japkowicz: nobody knows whether to over- or under-sample, or how far, so do all of it.

One expert over-samples and one under-samples, each at rates from near the natural mix to 1 : 1. An expert gives the
mean of its models' log-odds, and a row is as suspect as the more suspicious expert finds it.
"""

import numpy as np
from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Experts
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.mixing import largest, mean
from breakeven.training.strategies.rows import oversampled, undersampled


def fit(problem: Problem, rng: Generator, options: Experts) -> Estimator:
    natural = problem.rare_rows / (len(problem.data.rows) - problem.rare_rows)
    ratios = np.geomspace(natural, 1, options.rates + 1)[1:]
    experts = [
        mean([fit_plain(options.learner, resampled(problem, ratio, rng), rng) for ratio in ratios])
        for resampled in (oversampled, undersampled)
    ]
    return largest(experts)

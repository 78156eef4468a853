"""A mixture of over- and under-sampling experts, after Estabrooks and Japkowicz.

Nobody knows in advance whether to over- or under-sample, or how far, so this does all of it. One expert over-samples
and one under-samples, each at ratios from near the natural mix to 1 : 1. An expert scores the mean of its models'
log-odds, and a row gets the higher of the two experts' scores.
"""

import numpy as np
from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import ExpertsOptions
from breakeven.training.strategies.mixing import average_of, maximum_of
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import count_common_rows, oversample, undersample


def fit(problem: BinaryProblem, rng: Generator, options: ExpertsOptions) -> Estimator:
    natural_ratio = problem.rare_rows / count_common_rows(problem)
    # The natural ratio itself is left out, since it would resample nothing.
    ratios = np.geomspace(natural_ratio, 1, options.rates + 1)[1:]
    experts = []
    for resample in (oversample, undersample):
        models = [fit_plain(options.learner, resample(problem, ratio, rng), rng) for ratio in ratios]
        experts.append(average_of(models))
    return maximum_of(experts)

"""The plain learners that other strategies wrap, with their default options."""

from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Boosting, Forest, Learner, Tree
from breakeven.training.catalog.strategy import Options
from breakeven.training.strategies import boosting, logistic, random_forest, tree


def fit_plain(learner: Learner, problem: Problem, rng: Generator) -> Estimator:
    match learner:
        case "boosting":
            return boosting.fit(problem, rng, Boosting())
        case "logistic":
            return logistic.fit(problem, rng, Options())
        case "forest":
            return random_forest.fit(problem, rng, Forest())
        case "tree":
            return tree.fit(problem, rng, Tree())

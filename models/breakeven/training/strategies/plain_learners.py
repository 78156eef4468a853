"""The plain learners that other strategies wrap."""

from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import BoostingOptions, ForestOptions, PlainLearnerName, TreeOptions
from breakeven.training.catalog.strategy import Options
from breakeven.training.strategies import boosting, logistic, random_forest, tree


def fit_plain(learner: PlainLearnerName, problem: BinaryProblem, rng: Generator) -> Estimator:
    """Fits the named learner with its default options."""
    match learner:
        case "boosting":
            return boosting.fit(problem, rng, BoostingOptions())
        case "logistic":
            return logistic.fit(problem, rng, Options())
        case "forest":
            return random_forest.fit(problem, rng, ForestOptions())
        case "tree":
            return tree.fit(problem, rng, TreeOptions())

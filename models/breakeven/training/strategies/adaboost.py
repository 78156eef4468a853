"""scikit-learn's AdaBoost on small trees. The candidates are numbers of trees."""

import numpy as np
from numpy.random import Generator
from sklearn.ensemble import AdaBoostClassifier

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import AdaBoostOptions
from breakeven.training.strategies.adaboost_loop import (
    MAX_BOOSTED_ROWS,
    AdaBoostLoop,
    build_weak_learner,
    positive_node_mask,
)
from breakeven.training.strategies.base import draw_seed
from breakeven.training.strategies.resampling import limit_rows
from breakeven.training.strategies.tree_sum import TreeSum, bin_matrix, candidate_sizes


def fit(problem: BinaryProblem, rng: Generator, options: AdaBoostOptions) -> Estimator:
    problem = limit_rows(problem, MAX_BOOSTED_ROWS, rng)
    booster = AdaBoostClassifier(
        build_weak_learner(problem, options, rng),
        n_estimators=options.trees,
        learning_rate=options.learning_rate,
        random_state=draw_seed(rng),
    )
    try:
        booster.fit(bin_matrix(problem.encoded), problem.data.is_positive, sample_weight=problem.data.weights)
    except ValueError:
        # scikit-learn gives up if its first tree is no better than chance. Our own loop carries on.
        return AdaBoostLoop(problem, rng, options).run()

    trees = [classifier.tree_ for classifier in booster.estimators_]
    votes = []
    # Not strict: a booster that stopped early has fewer trees than weights.
    for tree, strength in zip(trees, booster.estimator_weights_, strict=False):
        votes.append(np.where(positive_node_mask(tree), strength, -strength))
    return TreeSum(problem.encoder, trees, votes, candidate_sizes(options.trees))

"""scikit-learn's AdaBoost."""

import numpy as np
from numpy.random import Generator
from sklearn.ensemble import AdaBoostClassifier

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Rounds
from breakeven.training.strategies.base import seed_from
from breakeven.training.strategies.rounds import MOST_ROWS, AdaBoosting, says_positive, weak_tree
from breakeven.training.strategies.rows import at_most
from breakeven.training.strategies.trees import TreeSum, bins_of, stages


def fit(problem: Problem, rng: Generator, options: Rounds) -> Estimator:
    part = at_most(problem, MOST_ROWS, rng)
    booster = AdaBoostClassifier(
        weak_tree(part, options, rng),
        n_estimators=options.trees,
        learning_rate=options.learning_rate,
        random_state=seed_from(rng),
    )
    try:
        booster.fit(bins_of(part.encoded), part.data.is_positive, sample_weight=part.data.weights)
    except ValueError:  # its first tree was no better than chance, which the shared loop can bear
        return AdaBoosting(part, rng, options).run()
    trees = [each.tree_ for each in booster.estimators_]
    votes = [
        np.where(says_positive(tree), own, -own) for tree, own in zip(trees, booster.estimator_weights_, strict=False)
    ]
    return TreeSum(problem.encoder, trees, votes, stages(options.trees))

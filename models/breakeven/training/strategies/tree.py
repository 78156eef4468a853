"""One tree. A leaf with p positive rows of n gives `(p + 1) / (n + 2)`, so a small pure leaf is not certain."""

import numpy as np
from numpy.random import Generator
from sklearn.tree import DecisionTreeClassifier

from breakeven.training.base_learners.base import Problem
from breakeven.training.catalog.options import Tree
from breakeven.training.strategies.base import seed_from
from breakeven.training.strategies.trees import TreeSum, bins_of, class_weights_in, one_tree

_MIN_LEAF_ROWS = 5


def fit(problem: Problem, rng: Generator, options: Tree) -> TreeSum:
    grower = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=options.leaves, min_samples_leaf=_MIN_LEAF_ROWS, random_state=seed_from(rng)
    )
    tree = grower.fit(bins_of(problem.encoded), problem.data.is_positive, sample_weight=problem.data.weights).tree_
    negatives, positives = class_weights_in(tree).T
    return one_tree(problem.encoder, tree, np.log((positives + 1) / (negatives + 1)))

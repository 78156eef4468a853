"""One decision tree with Laplace smoothing.

A leaf with p positive rows of n gives the probability `(p + 1) / (n + 2)`, so a small pure leaf is not certain.
"""

import numpy as np
from numpy.random import Generator
from sklearn.tree import DecisionTreeClassifier

from breakeven.training.base_learners.base import BinaryProblem
from breakeven.training.catalog.options import TreeOptions
from breakeven.training.strategies.base import draw_seed
from breakeven.training.strategies.tree_sum import TreeSum, bin_matrix, wrap_tree

_MIN_LEAF_ROWS = 5


def fit(problem: BinaryProblem, rng: Generator, options: TreeOptions) -> TreeSum:
    classifier = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=options.leaves, min_samples_leaf=_MIN_LEAF_ROWS, random_state=draw_seed(rng)
    )
    classifier.fit(bin_matrix(problem.encoded), problem.data.is_positive, sample_weight=problem.data.weights)
    tree = classifier.tree_
    class_shares = tree.value[:, 0]
    negative_weights, positive_weights = class_shares.T * tree.weighted_n_node_samples
    return wrap_tree(problem.encoder, tree, np.log((positive_weights + 1) / (negative_weights + 1)))

"""Ting's hybrid: a tree decides in its large leaves, and nearest neighbours in the small ones, where errors gather."""

import numpy as np
from numpy.random import Generator

from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import NeighboursOptions, TreeNeighboursOptions
from breakeven.training.strategies import nearest_neighbours, tree
from breakeven.training.strategies.mixing import gated_sum_of
from breakeven.training.strategies.tree_sum import wrap_tree


def fit(problem: BinaryProblem, rng: Generator, options: TreeNeighboursOptions) -> Estimator:
    tree_model = tree.fit(problem, rng, options)
    neighbour_vote = nearest_neighbours.fit(problem, rng, NeighboursOptions(options.neighbours))
    (fitted_tree,) = tree_model.trees
    is_small = fitted_tree.n_node_samples <= options.small_leaf
    in_small_leaf = wrap_tree(problem.encoder, fitted_tree, np.where(is_small, 1.0, 0.0))
    in_large_leaf = wrap_tree(problem.encoder, fitted_tree, np.where(is_small, 0.0, 1.0))
    return gated_sum_of([tree_model, neighbour_vote], mutes=[in_small_leaf, in_large_leaf])

"""Ting: a tree decides in its large leaves. Errors gather in the small ones, so there the nearest neighbours do."""

import numpy as np
from numpy.random import Generator

from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Neighbours, TreeNeighbours
from breakeven.training.strategies import nearest_neighbours, tree
from breakeven.training.strategies.mixing import switched
from breakeven.training.strategies.trees import one_tree


def fit(problem: Problem, rng: Generator, options: TreeNeighbours) -> Estimator:
    grown = tree.fit(problem, rng, options)
    vote = nearest_neighbours.fit(problem, rng, Neighbours(options.neighbours))
    is_small = grown.trees[0].n_node_samples <= options.small_leaf
    mutes = [one_tree(problem.encoder, grown.trees[0], each.astype(np.float64)) for each in (is_small, ~is_small)]
    return switched([grown, vote], mutes)

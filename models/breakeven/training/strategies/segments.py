"""A model for each segment: the values of a category, or the leaves of a small tree.

Within a segment the rare class may be far less rare, or have other causes. A segment with too few rows of either class,
and any value that is new, goes to one model of all rows.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from sklearn.tree import DecisionTreeClassifier

from breakeven._base.arrays import Floats
from breakeven.training.axes import Axis
from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import Segments
from breakeven.training.inputs import LearnerInput
from breakeven.training.strategies.base import seed_from
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.mixing import Curves, switched
from breakeven.training.strategies.rows import take
from breakeven.training.strategies.trees import bins_of, one_tree

_MIN_ROWS_PER_CLASS = 15
_LEAST_LEAF_SHARE = 0.05

# Given a value for each cell, the estimator that scores a row by its cell.
_ByCell = Callable[[Floats], Estimator]


def fit(problem: Problem, rng: Generator, options: Segments) -> Estimator:
    by_cell, count = _cells(problem, rng, options)
    cells = by_cell(np.arange(count, dtype=np.float64)).scores(problem.encoded)[0].astype(np.int64)
    fewest = np.bincount(2 * cells + problem.data.is_positive, minlength=2 * count).reshape(count, 2).min(axis=1)
    own = [
        cell for cell in np.argsort(-fewest, kind="stable")[: options.segments] if fewest[cell] >= _MIN_ROWS_PER_CLASS
    ]
    models = [fit_plain(options.learner, take(problem, cells == cell), rng) for cell in own]
    muted = [*(np.arange(count) != cell for cell in own), np.isin(np.arange(count), own)]
    mutes = [by_cell(each.astype(np.float64)) for each in muted]
    return switched([*models, fit_plain(options.learner, problem, rng)], mutes)


def _cells(problem: Problem, rng: Generator, options: Segments) -> tuple[_ByCell, int]:
    by = options.place_of_by(problem.features)
    if by is not None and problem.features[by].type == "category":
        axis = Axis(by, len(problem.features[by].categories))
        return lambda values: Curves([LearnerInput(axis, values, "number")]), axis.size + 1
    is_usable = np.array([by in (None, each.axis.feature) for each in problem.encoder.inputs])
    grower = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=options.segments,
        min_samples_leaf=_LEAST_LEAF_SHARE,
        random_state=seed_from(rng),
    )
    tree = grower.fit(bins_of(problem.encoded) * is_usable, problem.data.is_positive, problem.data.weights).tree_
    return lambda values: one_tree(problem.encoder, tree, values), tree.node_count

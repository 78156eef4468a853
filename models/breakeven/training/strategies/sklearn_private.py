"""The only module that reads private parts of scikit-learn.

`HistGradientBoostingClassifier` has no public way to get at its trees, and the stored model needs them. So this reads
its `_predictors`, the fields of their `nodes`, and its `_baseline_prediction`. Any minor release may change those,
which is why pyproject.toml caps scikit-learn's version.

To raise the cap, run the strategies' contract tests. A silent change cannot give a wrong model, since training fails
unless the stored form scores as the fitted one does.
"""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from breakeven._base.arrays import Floats, Ints


class BoostedTree(NamedTuple):
    """One tree, as arrays by node. `left` is -1 at a leaf. A row goes left if its input is at most the threshold."""

    left: Ints
    right: Ints
    inputs: Ints
    thresholds: Floats
    values: Floats


def read_trees(booster: HistGradientBoostingClassifier) -> list[BoostedTree]:
    """The trees of a booster that was fitted on two classes, in the order of their rounds."""
    trees = []
    for (predictor,) in booster._predictors:
        nodes = predictor.nodes
        tree = BoostedTree(
            left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
            right=nodes["right"],
            inputs=nodes["feature_idx"],
            thresholds=nodes["num_threshold"],
            values=nodes["value"],
        )
        trees.append(tree)
    return trees


def read_baseline(booster: HistGradientBoostingClassifier) -> float:
    """The log-odds to which the trees' values are added."""
    return float(booster._baseline_prediction.item())

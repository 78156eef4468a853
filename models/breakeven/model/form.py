"""The stored form of a model: plain data, which opens under any later library and runs no code.

    features -> columns -> each member's scores -> the stack -> one logit per class beyond the first

A row is one float64 per feature: a number, a category's position in `Feature.categories`, or a time in
seconds since 1970 UTC. NaN is a missing value, and so is a position outside the categories.
"""

from collections.abc import Sequence
from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.rule_form import Rule

FeatureType = Literal["number", "category", "datetime"]
Transform = Literal["value", "logit", "hour", "weekday", "day", "month"]

LEAST_REACH = 1e-4


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    """`categories` are keys (see `key_of`). A `flag` holds no or yes, and takes any spelling of them."""

    name: str
    type: FeatureType
    categories: tuple[str, ...] = ()
    flag: bool = False


class Value(msgspec.Struct, frozen=True, tag="value"):
    """A number or time feature, transformed. Missing stays missing, so only trees can read this column.

    `logit` first clips to [1e-300, 1 - 1e-15], and a result y below -34 becomes `-34 - log1p(-34 - y)`: tiny scores
    keep their order, and 0 is no outlier. `hour` is fractional, `weekday` counts from Monday = 0, `day` and `month`
    from 1.
    """

    feature: int
    transform: Transform = "value"


class Spline(msgspec.Struct, frozen=True, tag="curve"):
    """A piecewise quadratic of a transformed number or time feature, level outside its breaks.

    `breaks` (pieces + 1,) ascend. From `breaks[i]` on, the value is `c0 + d * (c1 + d * c2)`, where
    `c = coefficients[i]` and `d = x - breaks[i]`.
    """

    feature: int
    breaks: Floats
    coefficients: Floats
    missing: float
    transform: Transform = "value"


class Lookup(msgspec.Struct, frozen=True, tag="lookup"):
    """`table[position]` of a category feature. Its last entry, one past the categories, is for missing."""

    feature: int
    table: Floats


Column = Value | Spline | Lookup


class TreeNodes(msgspec.Struct, frozen=True):
    """One tree as libraries give it: arrays by node, the root first, `left` negative at a leaf."""

    left: Ints
    right: Ints
    column: Ints
    low: Floats
    high: Floats
    missing_right: Flags
    value: Floats


class Trees(msgspec.Struct, frozen=True, tag="trees"):
    """One score: the sum of `count` trees' leaves.

    Nodes lie level by level across all trees, so the roots come first and the children of the k-th split
    are nodes `count + 2k` and `count + 2k + 1`. `column`, `low`, `high` and `missing_right` have an entry a
    split, `values` one a leaf. A row goes right if `low < x <= high`, or if x is missing and
    `missing_right`, which needs an infinite `high`.

    With a `smoothing` e the sum is a share p, and the score is `log((p + e) / (1 - p + e))`.
    """

    count: int
    is_split: Flags
    column: Ints
    low: Floats
    high: Floats
    missing_right: Flags
    values: Floats
    smoothing: float | None = None

    @classmethod
    def from_nodes(cls, trees: Sequence[TreeNodes], *, smoothing: float | None = None) -> Self:
        """Raises ValueError unless each of `trees` is a tree."""

        def joined(field: str, dtype: type) -> NDArray[Any]:
            return np.concatenate([np.asarray(getattr(tree, field), dtype) for tree in trees])

        sizes = np.array([len(tree.left) for tree in trees])
        roots = np.cumsum(sizes) - sizes
        children = np.stack([joined("left", np.int64), joined("right", np.int64)], axis=1)
        splits = children[:, 0] >= 0
        if ((children[splits] < 1) | (children[splits] >= np.repeat(sizes, sizes)[splits, None])).any():
            raise ValueError("a node's child is outside its tree")
        children += np.repeat(roots, sizes)[:, None]
        if np.bincount(children[splits].ravel(), minlength=1).max() > 1:
            raise ValueError("a node has two parents")
        levels = [roots]
        while len(levels[-1]):
            levels.append(children[levels[-1][splits[levels[-1]]]].ravel())
        order = np.concatenate(levels)
        inner, leaves = order[splits[order]], order[~splits[order]]
        return cls(
            count=len(trees),
            is_split=splits[order],
            column=joined("column", np.int64)[inner],
            low=joined("low", np.float64)[inner],
            high=joined("high", np.float64)[inner],
            missing_right=joined("missing_right", np.bool_)[inner],
            values=joined("value", np.float64)[leaves],
            smoothing=smoothing,
        )


class Layer(msgspec.Struct, frozen=True):
    """`inputs @ weights + bias`; `weights` is (inputs, outputs)."""

    weights: Floats
    bias: Floats


class Network(msgspec.Struct, frozen=True, tag="network"):
    """A score for each output of its last layer, with a ReLU between layers. One layer is a linear model."""

    columns: Ints
    layers: tuple[Layer, ...]


class RbfFeatures(msgspec.Struct, frozen=True, tag="bumps"):
    """One score: the sum of `heights[m] / (1 + |u - centres[m]|)`, where u is the projection of its columns.

    `centres` is (count, the projection's outputs), and the distance is Euclidean.
    """

    columns: Ints
    projection: Layer
    centres: Floats
    heights: Floats


class Nearest(msgspec.Struct, frozen=True, tag="nearest"):
    """One score: the log-odds of a vote among the `neighbours` centres nearest to the projection of its columns.

    `votes` is (centres + 1, 2): against, and for. Its last row always counts once. A centre at squared distance d
    counts `(r - d) / (r + LEAST_REACH)` times, where r is that of the first centre to be left out. So a vote fades
    before its centre drops out, and no tie needs breaking.
    """

    columns: Ints
    projection: Layer
    centres: Floats
    votes: Floats
    neighbours: int


class Spheres(msgspec.Struct, frozen=True, tag="spheres"):
    """One score: over sets of spheres, the summed value of each set's first that holds the projection of its columns.

    `radii` and `values` are (sets, spheres), and `centres` has a row for each sphere, set by set. A surface is outside.
    """

    columns: Ints
    projection: Layer
    centres: Floats
    radii: Floats
    values: Floats


class Mixer(msgspec.Struct, frozen=True, tag="mixer"):
    """A network that reads the last scores so far, as many as its first layer has inputs, and takes their place."""

    layers: tuple[Layer, ...]


Centred = RbfFeatures | Nearest | Spheres
BaseLearner = Trees | Network | RbfFeatures | Nearest | Spheres | Mixer


def scores_after(members: Sequence[BaseLearner]) -> int:
    """How many scores these members leave."""
    given = sum(each.layers[-1].bias.size if isinstance(each, Network | Mixer) else 1 for each in members)
    return given - sum(len(each.layers[0].weights) for each in members if isinstance(each, Mixer))


class Model(msgspec.Struct, frozen=True, omit_defaults=True):
    """`stack` maps the members' scores, in order, to the log-odds of each later class against the first."""

    features: tuple[Feature, ...]
    columns: tuple[Column, ...]
    members: tuple[BaseLearner, ...]
    stack: Layer
    rules: tuple[Rule, ...] = ()  # only to explain by: the members give the scores

    @property
    def holds_training_rows(self) -> bool:
        """Centres are training rows, or means of a few. Scaling and projecting them does not make them anonymous."""
        return any(isinstance(member, Centred) for member in self.members)

"""Lays a stored model out as the flat arrays that the kernels read.

Trees compare one-byte bins, not floats. A *lane* is a column with up to 254 of the model's own thresholds
as edges, so binning loses nothing; a column with more thresholds takes several lanes.
"""

from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model import kernels
from breakeven.model.form import (
    Centred,
    Layer,
    Lookup,
    Mixer,
    Model,
    Nearest,
    Network,
    RbfFeatures,
    Spheres,
    Spline,
    Transform,
    Trees,
    scores_after,
)
from breakeven.model.kernels import MAX_LEAVES, MISSING_BIN, Plan
from breakeven.model.vectors import UNITS

_MAX_EDGES = MISSING_BIN - 1
_KINDS = {
    Network: kernels.NETWORK,
    Mixer: kernels.MIXER,
    RbfFeatures: kernels.BUMPS,
    Nearest: kernels.NEAREST,
    Spheres: kernels.SPHERES,
}


class _Pool:
    """Float arrays laid end to end; `add` answers where its argument starts."""

    def __init__(self) -> None:
        self.parts: list[Floats] = []
        self.size = 0

    def add(self, *arrays: Floats | list[float]) -> int:
        start = self.size
        for array in arrays:
            self.parts.append(np.asarray(array, np.float64).ravel())
            self.size += self.parts[-1].size
        return start


def plan_of(model: Model) -> Plan:
    pool = _Pool()
    columns = [_column_entry(column, pool) for column in model.columns]
    forests = [member for member in model.members if isinstance(member, Trees)]
    lanes, tests = _lanes(forests, pool)
    nodes, splits = [np.empty(0, kernels.NODE)], [np.empty(0, kernels.SPLIT)]
    places: list[int] = []
    layers: list[tuple[int, ...]] = []
    members, scores = [], 0
    for member in model.members:
        entry = np.zeros((), kernels.MEMBER)
        entry["place"], entry["first_score"] = len(places), scores
        if not isinstance(member, Trees):
            if isinstance(member, Mixer):
                entry["first_score"] -= len(member.layers[0].weights)
            own_layers = member.layers if isinstance(member, Network | Mixer) else _centres(member, entry, pool)
            entry["kind"], entry["first_layer"], entry["layers"] = _KINDS[type(member)], len(layers), len(own_layers)
            layers += [_layer_entry(layer, pool) for layer in own_layers]
            places += range(entry["first_score"], scores) if isinstance(member, Mixer) else member.columns.tolist()
        else:
            own, tests = tests[: len(member.column)], tests[len(member.column) :]
            shape = _Shape(member)
            entry["trees"], entry["depth"] = member.count, len(shape.levels)
            entry["smoothing"] = member.smoothing or 0
            entry["first_node"], entry["leaves"] = sum(map(len, nodes)), pool.add(shape.leaf_values())
            entry["sweeps"] = shape.leaves[: member.count].max() <= MAX_LEAVES
            places += (sum(map(len, splits)) + shape.first_split()).tolist()
            nodes.append(shape.nodes(own))
            splits.append(shape.splits(own))
        scores += scores_after([member])
        entry["scores"] = scores
        members.append(entry)
    layers.append(_layer_entry(model.stack, pool))
    return Plan(
        columns=np.array(columns, kernels.COLUMN),
        lanes=lanes,
        members=np.array(members, kernels.MEMBER),
        layers=np.array(layers, kernels.LAYER),
        nodes=np.concatenate(nodes),
        splits=np.concatenate(splits),
        places=np.array(places, np.int64),
        pool=np.concatenate(pool.parts),
    )


def _search_tree(edges: Floats) -> tuple[Floats, int]:
    """Ascending `edges`, filled up with infinity, as the tree that `_count_below` reads; and its depth."""
    steps = len(edges).bit_length()
    padded = np.concatenate([edges, np.full((1 << steps) - len(edges), np.inf)])
    levels = [padded[(1 << height) - 1 :: 2 << height] for height in reversed(range(steps))]
    return np.concatenate([[np.inf], *levels]), steps


def _column_entry(column: Any, pool: _Pool) -> tuple[int, ...]:
    if isinstance(column, Lookup):
        return kernels.LOOKUP, column.feature, 0, pool.add(column.table), len(column.table) - 1
    transform = get_args(Transform).index(column.transform)
    if not isinstance(column, Spline):
        return kernels.VALUE, column.feature, transform, 0, 0
    inner, steps = _search_tree(np.nextafter(column.breaks[1:-1], -np.inf))  # a piece owns its start
    pieces = np.column_stack([column.breaks[:-1], column.coefficients])
    start = pool.add([column.missing, column.breaks[0], column.breaks[-1]], inner, pieces)
    return kernels.CURVE, column.feature, transform, start, steps


def _centres(member: Centred, entry: NDArray[Any], pool: _Pool) -> tuple[Layer, Layer]:
    """Its two layers. What else it knows of each centre goes where trees keep their leaves."""
    if isinstance(member, RbfFeatures):
        return member.projection, Layer(member.centres.T, member.heights)
    if isinstance(member, Nearest):
        entry["group"], entry["leaves"] = member.neighbours + 1, pool.add(member.votes)
    else:
        entry["group"], entry["leaves"] = member.radii.shape[1], pool.add(member.radii**2, member.values)
    return member.projection, Layer(member.centres.T, np.zeros(len(member.centres)))


def _layer_entry(layer: Layer, pool: _Pool) -> tuple[int, ...]:
    rows = np.pad(np.vstack([layer.bias, layer.weights]), [(0, 0), (0, -len(layer.bias) % UNITS)])
    return pool.add(*np.hsplit(rows, rows.shape[1] // UNITS)), *layer.weights.shape


def _lanes(forests: list[Trees], pool: _Pool) -> tuple[NDArray[Any], NDArray[Any]]:
    """The lanes, and each split's test on them: right if `first <= bin < first + span`."""
    if not forests:
        return np.empty(0, kernels.LANE), np.empty(0, kernels.NODE)
    column, low, high, missing_right = (
        np.concatenate([getattr(forest, field) for forest in forests])
        for field in ("column", "low", "high", "missing_right")
    )
    order = np.lexsort((low, column))
    tests = np.zeros(len(order), kernels.NODE)
    lanes: list[tuple[int, ...]] = []
    pending = [part for part in np.split(order, np.flatnonzero(np.diff(column[order])) + 1) if len(part)]
    while pending:
        own = pending.pop()
        bounded = high[own] < np.inf
        edges = np.unique(np.concatenate([low[own], high[own][bounded]]))
        if len(edges) > _MAX_EDGES:
            pending += np.array_split(own, 2)
            continue
        first = np.searchsorted(edges, low[own]) + 1
        last = np.where(bounded, np.searchsorted(edges, high[own]), _MAX_EDGES + missing_right[own])
        tests["lane"][own], tests["first"][own], tests["span"][own] = len(lanes), first, last + 1 - first
        tree, steps = _search_tree(edges)
        lanes.append((column[own[0]], pool.add(tree), steps))
    return np.array(lanes, kernels.LANE), tests


class _Shape:
    """Where each node of a member lies: its tree, and the leaves under it, numbered from the left."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees
        self.is_split: Flags = trees.is_split
        self.left: Ints = trees.count + 2 * (np.cumsum(self.is_split) - 1)
        self.levels: list[Ints] = []
        level = np.arange(trees.count)
        while len(level := level[self.is_split[level]]):
            self.levels.append(level)
            level = np.arange(self.left[level[0]], self.left[level[-1]] + 2)
        self.leaves = np.ones(len(self.left), np.int64)
        for level in reversed(self.levels):
            self.leaves[level] = self.leaves[self.left[level]] + self.leaves[self.left[level] + 1]
        self.tree = np.arange(len(self.left))
        self.first_leaf = np.zeros(len(self.left), np.int64)
        for level in self.levels:
            left = self.left[level]
            self.tree[left] = self.tree[left + 1] = self.tree[level]
            self.first_leaf[left] = self.first_leaf[level]
            self.first_leaf[left + 1] = self.first_leaf[level] + self.leaves[left]

    def first_split(self) -> Ints:
        """Where each tree's splits start, and the last one's end. A tree has one more leaf than splits."""
        return np.concatenate([[0], np.cumsum(self.leaves[: self.trees.count] - 1)])

    def leaf_values(self) -> Floats:
        values = np.empty(len(self.trees.values))
        values[self._leaf_places()] = self.trees.values
        return values

    def nodes(self, tests: NDArray[Any]) -> NDArray[Any]:
        """For walking. A leaf is its own left child, with a test that no bin passes."""
        nodes = np.zeros(len(self.left), kernels.NODE)
        nodes[self.is_split] = tests
        nodes["left"] = np.where(self.is_split, self.left, np.arange(len(nodes)))
        nodes["leaf"][~self.is_split] = self._leaf_places()
        return nodes

    def splits(self, tests: NDArray[Any]) -> NDArray[Any]:
        """For sweeping: tree by tree, parents first. A node goes by the number of its leftmost leaf."""
        splits = np.zeros(len(tests), kernels.SPLIT)
        for field in ("lane", "first", "span"):
            splits[field] = tests[field]
        splits["here"] = self.first_leaf[self.is_split]
        splits["right"] = self.first_leaf[self.left[self.is_split] + 1]
        return splits[np.argsort(self.tree[self.is_split], kind="stable")]

    def _leaf_places(self) -> Ints:
        tree = self.tree[~self.is_split]
        return self.first_split()[tree] + tree + self.first_leaf[~self.is_split]

"""Lays a stored model out as the `Plan` that the kernels read. `layout.py` describes the result."""

from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model import kernels
from breakeven.model.form import (
    BaseLearner,
    CodePosition,
    CodeSum,
    Column,
    Layer,
    LearnerWithCentres,
    LookupColumn,
    Mixer,
    Model,
    NearestCentres,
    Network,
    RbfFeatures,
    Spline,
    Transform,
    Trees,
    closed_category_counts,
    count_scores,
)
from breakeven.model.layout import BINNING, COLUMN, LAYER, LEARNER, NODE, SPLIT, Plan, Record, Records, new_record
from breakeven.model.tree_layout import TreeLayout, bin_splits
from breakeven.model.vectors import VECTOR_FLOATS

_TRANSFORM_CODES: dict[Transform, int] = {
    "value": kernels.NO_TRANSFORM,
    "logit": kernels.LOGIT,
    "hour": kernels.HOUR,
    "weekday": kernels.WEEKDAY,
    "day": kernels.DAY,
    "month": kernels.MONTH,
}


def build_plan(model: Model) -> Plan:
    """Lays out a model that has passed `check_model`."""
    return _PlanBuilder(model).build()


class _Pool:
    """Collects float arrays, flattened and laid end to end."""

    def __init__(self) -> None:
        self._arrays: list[Floats] = []
        self._size = 0

    def add(self, *arrays: Floats | list[float]) -> int:
        """Appends the arrays, and returns the index at which the first one starts."""
        start = self._size
        for array in arrays:
            flat = np.asarray(array, np.float64).ravel()
            self._arrays.append(flat)
            self._size += flat.size
        return start

    def to_array(self) -> Floats:
        return np.concatenate(self._arrays)


class _SearchTree(NamedTuple):
    entries: Floats
    depth: int


def _build_search_tree(edges: Floats) -> _SearchTree:
    """Puts ascending edges in the order of an implicit binary tree, filled up with infinities."""
    depth = len(edges).bit_length()
    padded = np.concatenate([edges, np.full(2**depth - len(edges), np.inf)])
    levels = [np.array([np.inf])]  # entry 0 is unused
    for height in reversed(range(depth)):
        # In ascending order, the nodes of one height are evenly spaced, with a subtree before the first.
        subtree_size = 2**height - 1
        spacing = 2 ** (height + 1)
        levels.append(padded[subtree_size::spacing])
    return _SearchTree(np.concatenate(levels), depth)


class _PlanBuilder:
    """Collects the records of one model's plan. `build` can be called once."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._pool = _Pool()
        self._layers: list[Record] = []
        self._nodes: list[Records] = [np.empty(0, NODE)]
        self._splits: list[Records] = [np.empty(0, SPLIT)]
        self._indices: list[int] = []
        self._score_count = 0
        self._binned = bin_splits([learner for learner in model.members if isinstance(learner, Trees)])

    def build(self) -> Plan:
        columns = [self._add_column(column) for column in self._model.columns]
        binnings = [self._add_binning(binning.column, binning.edges) for binning in self._binned.binnings]
        learners = [self._add_learner(learner) for learner in self._model.members]
        self._add_layer(self._model.stack)
        return Plan(
            columns=np.array(columns, COLUMN),
            binnings=np.array(binnings, BINNING),
            learners=np.array(learners, LEARNER),
            layers=np.array(self._layers, LAYER),
            nodes=np.concatenate(self._nodes),
            splits=np.concatenate(self._splits),
            indices=np.array(self._indices, np.int64),
            pool=self._pool.to_array(),
        )

    def _add_column(self, column: Column) -> Record:
        if isinstance(column, CodePosition):
            return self._add_code_position(column)
        if isinstance(column, CodeSum):
            return self._add_code_sum(column)

        record = new_record(COLUMN, feature=column.feature)
        if isinstance(column, LookupColumn):
            record["kind"] = kernels.LOOKUP_COLUMN
            record["start"] = self._pool.add(column.table)
            record["extent"] = len(column.table) - 1
            return record

        record["transform"] = _TRANSFORM_CODES[column.transform]
        if isinstance(column, Spline):
            # A piece includes its start, so each edge lies just below a break.
            search_tree = _build_search_tree(np.nextafter(column.breaks[1:-1], -np.inf))
            header = [column.missing, column.breaks[0], column.breaks[-1]]
            pieces = np.column_stack([column.breaks[:-1], column.coefficients])
            record["kind"] = kernels.SPLINE_COLUMN
            record["start"] = self._pool.add(header, search_tree.entries, pieces)
            record["extent"] = search_tree.depth
        else:
            record["kind"] = kernels.VALUE_COLUMN
        return record

    def _add_code_position(self, code: CodePosition) -> Record:
        hashes = code.hashes.astype(np.float64)
        depth = len(hashes).bit_length()
        bucket_starts = np.searchsorted(hashes, np.arange(2**depth) * 2.0 ** (code.bits - depth)).astype(np.float64)
        category_counts = closed_category_counts(self._model.extended_features, code.features)
        header = np.array([len(code.features), code.bits, len(hashes)])
        features = np.column_stack([code.features, category_counts])
        start = self._pool.add(header, features, bucket_starts, hashes, [np.inf])
        return new_record(COLUMN, kind=kernels.CODE_POSITION_COLUMN, start=start, extent=depth)

    def _add_code_sum(self, code_sum: CodeSum) -> Record:
        codes = [self._model.columns[index] for index in code_sum.columns]
        sizes = np.array([len(code.hashes) + 1 for code in codes if isinstance(code, CodePosition)])
        table_starts = self._pool.add(code_sum.tables) + np.cumsum(sizes) - sizes
        start = self._pool.add(np.column_stack([code_sum.columns, table_starts]))
        return new_record(COLUMN, kind=kernels.CODE_SUM_COLUMN, start=start, extent=len(sizes))

    def _add_binning(self, column: int, edges: Floats) -> Record:
        search_tree = _build_search_tree(edges)
        return new_record(BINNING, column=column, start=self._pool.add(search_tree.entries), depth=search_tree.depth)

    def _add_learner(self, learner: BaseLearner) -> Record:
        record = new_record(LEARNER, first_index=len(self._indices), first_score=self._score_count)
        if isinstance(learner, Trees):
            self._add_trees(learner, record)
        elif isinstance(learner, Network):
            self._add_network(learner, record)
        elif isinstance(learner, Mixer):
            self._add_mixer(learner, record)
        else:
            self._add_centres(learner, record)
        self._score_count += count_scores([learner])
        record["scores_after"] = self._score_count
        return record

    def _add_trees(self, trees: Trees, record: Record) -> None:
        layout = TreeLayout(trees)
        earlier_nodes = sum(len(nodes) for nodes in self._nodes)
        earlier_splits = sum(len(splits) for splits in self._splits)
        tests = self._binned.tests[earlier_splits : earlier_splits + len(trees.column)]

        record["kind"] = kernels.TREES
        record["trees"] = trees.count
        record["depth"] = layout.depth
        record["first_node"] = earlier_nodes
        record["values_start"] = self._pool.add(layout.leaf_values())
        record["can_sweep"] = layout.max_leaves <= kernels.MAX_SWEPT_LEAVES
        if trees.smoothing is not None:
            record["smoothing"] = trees.smoothing

        self._indices += (earlier_splits + layout.split_starts).tolist()
        self._nodes.append(layout.nodes_for_walk(tests))
        self._splits.append(layout.splits_for_sweep(tests))

    def _add_network(self, network: Network, record: Record) -> None:
        record["kind"] = kernels.NETWORK
        self._add_layers(network.layers, record)
        self._indices += network.columns.tolist()

    def _add_mixer(self, mixer: Mixer, record: Record) -> None:
        first_input = self._score_count - len(mixer.layers[0].weights)
        record["kind"] = kernels.MIXER
        record["first_score"] = first_input
        self._add_layers(mixer.layers, record)
        self._indices += range(first_input, self._score_count)

    def _add_centres(self, learner: LearnerWithCentres, record: Record) -> None:
        heights = np.zeros(len(learner.centres))
        if isinstance(learner, RbfFeatures):
            record["kind"] = kernels.RBF_FEATURES
            heights = learner.heights
        elif isinstance(learner, NearestCentres):
            record["kind"] = kernels.NEAREST
            record["group_size"] = learner.neighbours + 1
            record["values_start"] = self._pool.add(learner.votes)
        else:
            record["kind"] = kernels.SPHERES
            record["group_size"] = learner.radii.shape[1]
            record["values_start"] = self._pool.add(learner.radii**2, learner.values)
        centres_as_layer = Layer(weights=learner.centres.T, bias=heights)
        self._add_layers((learner.projection, centres_as_layer), record)
        self._indices += learner.columns.tolist()

    def _add_layers(self, layers: tuple[Layer, ...], record: Record) -> None:
        record["first_layer"] = len(self._layers)
        record["layers"] = len(layers)
        for layer in layers:
            self._add_layer(layer)

    def _add_layer(self, layer: Layer) -> None:
        inputs, outputs = layer.weights.shape
        padding = -outputs % VECTOR_FLOATS
        bias_and_weights = np.pad(np.vstack([layer.bias, layer.weights]), [(0, 0), (0, padding)])
        chunks = np.hsplit(bias_and_weights, (outputs + padding) // VECTOR_FLOATS)
        self._layers.append(new_record(LAYER, start=self._pool.add(*chunks), inputs=inputs, outputs=outputs))

"""The compiled scorer: rows in, logits out. Start at `compute_logits`, at the end; `layout.py` describes the plan.

Rows are scored in blocks of up to `BLOCK_ROWS`, and each block goes through four stages:

    rows (rows, features) -> values (columns, rows) -> bins (binnings, rows) -> scores (scores, rows) -> logits

Trees are scored in one of two ways. A *walk* takes one row from the roots to the leaves, and suits few rows. A *sweep*
takes a whole block through every split with vector instructions: it does more tests, but has no branches and no
scattered loads. Networks likewise take a *batch* of either one row or `VECTOR_FLOATS` rows at a time. Both ways add the
same terms in the same order, so a row's logits do not depend on the rows that are scored with it.

Nothing here checks bounds: `check.py` has checked the model. Indices are made unsigned, which spares numba's test for
negative ones. The file is long because numba renews a cached kernel only when the kernel's own file changes, so all of
its steps and codes must be here.
"""

import math
from typing import Any

import numpy as np
from numpy import uint8, uint64
from numpy.typing import NDArray

from breakeven._base.arrays import Floats, Ints
from breakeven._base.jit import kernel, step
from breakeven.model import vectors
from breakeven.model.form import REACH_EPSILON
from breakeven.model.layout import Plan, Record, Records
from breakeven.model.vectors import BLOCK_ROWS, VECTOR_FLOATS

Bytes = NDArray[np.uint8]
NodeIndices = NDArray[np.uint32]
# These exist only in compiled code: a uint64, and a vector of `VECTOR_FLOATS` floats.
Unsigned = Any
Vector = Any

MISSING_BIN = 255
MAX_SWEPT_LEAVES = 256  # a sweep numbers a tree's leaves with a byte

# The kinds of column.
VALUE_COLUMN = 0
SPLINE_COLUMN = 1
LOOKUP_COLUMN = 2
CODE_POSITION_COLUMN = 3
CODE_SUM_COLUMN = 4

# The transforms of a column.
NO_TRANSFORM = 0
LOGIT = 1
HOUR = 2
WEEKDAY = 3
DAY = 4
MONTH = 5

# The kinds of base learner.
TREES = 0
NETWORK = 1
MIXER = 2
RBF_FEATURES = 3
NEAREST = 4
SPHERES = 5

_MIN_ROWS_FOR_VECTORS = 8  # fewer are quicker one at a time

_SECONDS_PER_HOUR = 3600
_SECONDS_PER_DAY = 86_400
_MAX_SECONDS = 1e13  # keeps the number of days well inside an integer
_WEEKDAY_OF_EPOCH = 3  # 1970-01-01 was a Thursday
_DAYS_BEFORE_EPOCH = 719_468  # from 0000-03-01 to 1970-01-01
_DAYS_PER_ERA = 146_097  # the calendar repeats every 400 years

# `form.Value` explains these three.
_MIN_PROBABILITY = 1e-300
_MAX_PROBABILITY = 1 - 1e-15
_LOGIT_KNEE = -34

_SPLINE_HEADER_FLOATS = 3
_FLOATS_PER_PIECE = 4
_CODE_HEADER_FLOATS = 3

# The constants of SplitMix64 (Steele, Lea and Flood 2014). Stored models depend on them.
_HASH_INCREMENT = 0x9E3779B97F4A7C15
_HASH_MULTIPLIERS = (uint64(0xBF58476D1CE4E5B9), uint64(0x94D049BB133111EB))


# Columns and bins


@step
def _calendar_part(seconds: float, transform: int) -> float:
    """The hour, weekday, day or month of a time in seconds since 1970 UTC."""
    days = math.floor(min(max(seconds, -_MAX_SECONDS), _MAX_SECONDS) / _SECONDS_PER_DAY)
    if transform == HOUR:
        return (seconds - days * _SECONDS_PER_DAY) / _SECONDS_PER_HOUR
    if transform == WEEKDAY:
        return float((days + _WEEKDAY_OF_EPOCH) % 7)

    # Years are taken to start in March, which puts the leap day last. The three quotients take out the leap days
    # of every 4, 100 and 400 years. From March on, every five months have 153 days.
    day_of_era = (days + _DAYS_BEFORE_EPOCH) % _DAYS_PER_ERA
    year_of_era = (day_of_era - day_of_era // 1460 + day_of_era // 36524 - day_of_era // 146096) // 365
    day_of_year = day_of_era - (365 * year_of_era + year_of_era // 4 - year_of_era // 100)
    months_since_march = (5 * day_of_year + 2) // 153
    if transform == DAY:
        first_day_of_month = (153 * months_since_march + 2) // 5
        return float(day_of_year - first_day_of_month + 1)
    return float((months_since_march + 2) % 12 + 1)


@step
def _apply_transform(value: float, transform: int) -> float:
    if math.isnan(value):
        return value
    if transform != LOGIT:
        return _calendar_part(value, transform)
    probability = min(max(value, _MIN_PROBABILITY), _MAX_PROBABILITY)
    log_odds = math.log(probability / (1 - probability))
    if log_odds >= _LOGIT_KNEE:
        return log_odds
    return _LOGIT_KNEE - math.log1p(_LOGIT_KNEE - log_odds)


@step
def _count_edges_below(value: float, pool: Floats, tree_start: Unsigned, depth: Unsigned) -> Unsigned:
    """How many edges of a search tree lie below `value`."""
    entry = uint64(1)
    for _ in range(depth):
        # The comparison is added as 0 or 1, so that the compiler has no choice to turn into a branch.
        entry += entry + uint64(pool[tree_start + entry] < value)
    return entry - (uint64(1) << depth)


@step
def _apply_spline(values: Floats, row_count: int, pool: Floats, start: Unsigned, depth: Unsigned) -> None:
    """Replaces the first `row_count` of `values` by the spline's value at each."""
    value_if_missing = pool[start]
    first_break = pool[start + uint64(1)]
    last_break = pool[start + uint64(2)]
    tree_start = start + uint64(_SPLINE_HEADER_FLOATS)
    pieces_start = tree_start + (uint64(1) << depth)
    for row in range(row_count):
        x = min(max(values[row], first_break), last_break)
        piece = pieces_start + uint64(_FLOATS_PER_PIECE) * _count_edges_below(x, pool, tree_start, depth)
        offset = x - pool[piece]
        constant = pool[piece + uint64(1)]
        linear = pool[piece + uint64(2)]
        quadratic = pool[piece + uint64(3)]
        y = constant + offset * (linear + offset * quadratic)
        values[row] = value_if_missing if math.isnan(values[row]) else y


@step
def _apply_lookup(values: Floats, row_count: int, pool: Floats, start: Unsigned, categories: Unsigned) -> None:
    """Replaces the first `row_count` of `values`, which are category codes, by their entries in the table."""
    for row in range(row_count):
        entry = uint64(values[row]) if 0 <= values[row] < categories else categories
        values[row] = pool[start + entry]


@step
def _add_to_hash(state: Unsigned, value: float, categories: float) -> Unsigned:
    """Mixes one feature's value into the hash of a code. With `categories`, any value outside them is missing."""
    # Equal values must have equal bits: a missing one becomes infinity, and adding 0.0 turns -0.0 into 0.0.
    is_missing = math.isnan(value) or (categories > 0 and not 0 <= value < categories)
    state = (state + uint64(_HASH_INCREMENT)) ^ np.float64(np.inf if is_missing else value + 0.0).view(uint64)
    state = (state ^ (state >> uint64(30))) * _HASH_MULTIPLIERS[0]
    state = (state ^ (state >> uint64(27))) * _HASH_MULTIPLIERS[1]
    return state ^ (state >> uint64(31))


@kernel
def hash_codes(values: Floats, category_counts: Ints) -> NDArray[np.uint64]:
    """The 64-bit hash of each row of `values` (rows, a code's features). A model keeps only the leading bits."""
    hashes = np.zeros(len(values), uint64)
    for row in range(len(values)):
        for feature in range(len(category_counts)):
            hashes[row] = _add_to_hash(hashes[row], values[row, feature], float(category_counts[feature]))
    return hashes


@step
def _find_codes(rows: Floats, first_row: int, row_count: int, code: Floats, depth: Unsigned, positions: Floats) -> None:
    """Fills the first `row_count` of `positions` with a `CodePosition`. `code` is the pool from its start on."""
    dropped_bits = uint64(64 - code[1])
    hash_count = code[2]
    bucket_shift = uint64(64) - depth
    buckets_start = _CODE_HEADER_FLOATS + 2 * int(code[0])
    hashes_start = uint64(buckets_start) + (uint64(1) << depth)
    for row in range(row_count):
        state = uint64(0)
        for entry in range(_CODE_HEADER_FLOATS, buckets_start, 2):
            value = rows[uint64(first_row + row), uint64(np.int64(code[uint64(entry)]))]
            state = _add_to_hash(state, value, code[uint64(entry + 1)])
        sought = float(np.int64(state >> dropped_bits))
        position = uint64(np.int64(code[uint64(buckets_start) + (state >> bucket_shift)]))
        position += uint64(code[hashes_start + position] < sought)  # the first step needs no branch, and mostly will do
        while code[hashes_start + position] < sought:
            position += uint64(1)
        positions[row] = np.int64(position) if code[hashes_start + position] == sought else hash_count


@step
def _sum_codes(values: Floats, row_count: int, pool: Floats, start: Unsigned, terms: Unsigned, sums: Floats) -> None:
    """Fills the first `row_count` of `sums` with a `CodeSum` of earlier columns of `values`."""
    for row in range(row_count):
        sums[row] = 0.0
    for term in range(terms):
        entry = start + uint64(2 * term)
        positions = values[uint64(pool[entry])]
        table_start = pool[entry + uint64(1)]
        for row in range(row_count):
            sums[row] += pool[uint64(np.int64(table_start + positions[row]))]


@step
def _fill_columns(rows: Floats, first_row: int, row_count: int, columns: Records, pool: Floats, values: Floats) -> None:
    """Fills `values` (columns, block) from `row_count` of `rows` (rows, features)."""
    for index in range(len(columns)):
        column = columns[index]
        column_values = values[index]
        if column.kind >= CODE_POSITION_COLUMN:
            if column.kind == CODE_POSITION_COLUMN:
                _find_codes(rows, first_row, row_count, pool[column.start :], column.extent, column_values)
            else:
                _sum_codes(values, row_count, pool, column.start, column.extent, column_values)
            continue
        feature = column.feature
        for row in range(row_count):
            column_values[row] = rows[uint64(first_row + row), feature]
        if column.transform != NO_TRANSFORM:
            for row in range(row_count):
                column_values[row] = _apply_transform(column_values[row], column.transform)
        if column.kind == SPLINE_COLUMN:
            _apply_spline(column_values, row_count, pool, column.start, column.extent)
        elif column.kind == LOOKUP_COLUMN:
            _apply_lookup(column_values, row_count, pool, column.start, column.extent)


@step
def _fill_bins(values: Floats, row_count: int, binnings: Records, pool: Floats, bins: Bytes) -> None:
    """Fills `bins` (binnings, block) from `values` (columns, block)."""
    for index in range(len(binnings)):
        column_values = values[binnings[index].column]
        tree_start = binnings[index].start
        depth = binnings[index].depth
        for row in range(row_count):
            edges_below = uint8(_count_edges_below(column_values[row], pool, tree_start, depth))
            bins[index, row] = MISSING_BIN if math.isnan(column_values[row]) else edges_below


# Trees


@step
def _walk(bins: Bytes, row: int, nodes: Records, depth: int, leaf_values: Floats, node_by_tree: NodeIndices) -> float:
    """The sum of the leaves that one row reaches. `node_by_tree` (trees,) is scratch space.

    All trees go down one level together, so that their loads from memory overlap.
    """
    for tree in range(len(node_by_tree)):
        node_by_tree[tree] = tree  # the roots come first
    for _ in range(depth):
        for tree in range(len(node_by_tree)):
            node = nodes[node_by_tree[tree]]
            # A bin below `first_bin` wraps around to a large byte, so one comparison tests both ends of the range.
            goes_right = uint8(bins[node.binning, uint64(row)] - node.first_bin) < node.bin_count
            node_by_tree[tree] = node.left + goes_right  # added as 0 or 1: a branch would often be mispredicted
    total = 0.0
    for tree in range(len(node_by_tree)):
        total += leaf_values[nodes[node_by_tree[tree]].leaf]
    return total


@step
def _sweep(
    bins: Bytes, splits: Records, split_starts: Ints, leaf_values: Floats, leaf_by_row: Bytes, totals: Floats
) -> None:
    """Fills `totals` (rows,) with the sum of the leaves that each row of a block reaches.

    One vector holds each row's node in the current tree. At each split, parents first, the rows that are at that node
    and pass its test move right. `split_starts` is (trees + 1,), and `leaf_by_row` (block,) is scratch space.
    """
    totals[:] = 0
    for tree in range(len(split_starts) - 1):
        nodes = vectors.full(uint8(0))
        for index in range(uint64(split_starts[tree]), uint64(split_starts[tree + 1])):
            split = splits[index]
            split_bins = vectors.load(bins, split.binning * BLOCK_ROWS)
            nodes = vectors.move_right(
                nodes, split_bins, split.first_bin, split.bin_count, split.node, split.right_child
            )
        vectors.store(leaf_by_row, 0, nodes)

        earlier_leaves = split_starts[tree] - split_starts[0] + tree  # each tree has one more leaf than splits
        tree_leaf_values = leaf_values[earlier_leaves:]
        for row in range(len(totals)):
            totals[row] += tree_leaf_values[leaf_by_row[row]]


@step
def _score_trees(
    plan: Plan, learner: Record, bins: Bytes, node_by_tree: NodeIndices, leaf_by_row: Bytes, scores: Floats
) -> None:
    """Fills `scores` (rows,) with the score of a `Trees` learner."""
    leaf_values = plan.pool[learner.values_start :]
    trees = learner.trees
    if learner.can_sweep and len(scores) >= _MIN_ROWS_FOR_VECTORS:
        split_starts = plan.indices[learner.first_index : learner.first_index + trees + 1]
        _sweep(bins, plan.splits, split_starts, leaf_values, leaf_by_row, scores)
    else:
        nodes = plan.nodes[learner.first_node :]
        for row in range(len(scores)):
            scores[row] = _walk(bins, row, nodes, learner.depth, leaf_values, node_by_tree[:trees])

    if learner.smoothing != 0:
        for row in range(len(scores)):
            share = min(max(scores[row], 0.0), 1.0)
            scores[row] = math.log((share + learner.smoothing) / (1 - share + learner.smoothing))


# Dense layers. Their inputs and outputs are (units, batch) arrays, flattened.


@step
def _copy_batch(source: Floats, source_start: int, batch: int, target: Floats, target_start: int) -> None:
    """Copies one value for each row of a batch."""
    if batch == 1:
        target[uint64(target_start)] = source[uint64(source_start)]
    else:
        vectors.store(target, target_start, vectors.load(source, source_start))


@step
def _add_products(
    total: Vector, scalars: Floats, scalars_start: int, stride: int, packed: Floats, packed_start: int, count: int
) -> Vector:
    """Adds `count` products to `total`: every `stride`-th of `scalars`, times consecutive vectors of `packed`."""
    for term in range(count):
        scalar = scalars[uint64(scalars_start + stride * term)]
        total = total + vectors.full(scalar) * vectors.load(packed, packed_start + VECTOR_FLOATS * term)
    return total


@step
def _apply_layer(inputs: Floats, batch: int, layer: Record, pool: Floats, outputs: Floats) -> None:
    """Fills `outputs` with `inputs @ weights + bias`.

    For a batch of one row, a vector holds a chunk of outputs. For a full batch, it holds all rows of one output.
    """
    input_count = layer.inputs
    outputs_per_vector = VECTOR_FLOATS // batch
    for output in range(0, layer.outputs, outputs_per_vector):
        chunk_start = layer.start + output // VECTOR_FLOATS * VECTOR_FLOATS * (input_count + 1)
        bias_start = chunk_start + output % VECTOR_FLOATS
        weights_start = bias_start + VECTOR_FLOATS
        if batch == 1:
            biases = vectors.load(pool, bias_start)
            total = _add_products(biases, inputs, 0, 1, pool, weights_start, input_count)
        else:
            biases = vectors.full(pool[bias_start])
            total = _add_products(biases, pool, weights_start, VECTOR_FLOATS, inputs, 0, input_count)
        vectors.store(outputs, output * batch, total)


# Learners with centres. They score one projected row at a time, whose coordinates are every `stride`-th of `point`.


@step
def _squared_distances(point: Floats, stride: int, dimensions: int, pool: Floats, chunk_start: int) -> Vector:
    """The squared distances from a point to one chunk of centres."""
    squares = vectors.full(0.0)
    for dimension in range(dimensions):
        coordinates = vectors.load(pool, chunk_start + VECTOR_FLOATS * (dimension + 1))
        difference = vectors.full(point[uint64(dimension * stride)]) - coordinates
        squares = squares + difference * difference
    return squares


@step
def _sum_rbf_features(point: Floats, stride: int, centres: Record, pool: Floats, scratch: Floats) -> float:
    """The score of an `RbfFeatures` learner. The padding of the last chunk has no height, and so adds nothing."""
    chunk_start = centres.start
    sums = vectors.full(0.0)
    for _ in range(0, centres.outputs, VECTOR_FLOATS):
        squares = _squared_distances(point, stride, centres.inputs, pool, chunk_start)
        heights = vectors.load(pool, chunk_start)
        sums = sums + heights / (vectors.full(1.0) + vectors.sqrt(squares))
        chunk_start += VECTOR_FLOATS * (centres.inputs + 1)

    vectors.store(scratch, 0, sums)
    total = 0.0
    for element in range(VECTOR_FLOATS):
        total += scratch[element]
    return total


@step
def _collect_smallest(values: Floats, heap: Floats) -> None:
    """Fills `heap` with the smallest of `values`, as a max-heap: the largest of them comes first."""
    heap[:] = np.inf
    for index in range(len(values)):
        value = values[index]
        if value < heap[0]:
            # It takes the place of the largest, and sinks until neither child is larger.
            parent = 0
            child = 1
            while child < len(heap):
                if child + 1 < len(heap) and heap[child + 1] > heap[child]:
                    child += 1
                if heap[child] <= value:
                    break
                heap[parent] = heap[child]
                parent = child
                child = 2 * child + 1
            heap[parent] = value


@step
def _vote_of_nearest(squares: Floats, votes: Floats, heap: Floats) -> float:
    """The score of a `NearestCentres` learner, from the squared distance to each centre. `votes` is flattened."""
    _collect_smallest(squares, heap)
    reach = heap[0]
    centre_count = len(squares)
    votes_against = votes[2 * centre_count]
    votes_for = votes[2 * centre_count + 1]
    for centre in range(centre_count):
        if squares[centre] < reach:
            weight = (reach - squares[centre]) / (reach + REACH_EPSILON)
            votes_against += weight * votes[2 * centre]
            votes_for += weight * votes[2 * centre + 1]
    return math.log(votes_for / votes_against)


@step
def _sum_first_spheres(squares: Floats, spheres: Floats, spheres_per_set: int) -> float:
    """The score of a `Spheres` learner, from the squared distance to each centre. `spheres` is flattened."""
    values_start = len(squares)  # they follow the squared radii
    total = 0.0
    for set_start in range(0, len(squares), spheres_per_set):
        for sphere in range(set_start, set_start + spheres_per_set):
            squared_radius = spheres[sphere]
            if squares[sphere] < squared_radius:
                total += spheres[values_start + sphere]
                break
    return total


@step
def _score_point(point: Floats, stride: int, learner: Record, centres: Record, pool: Floats, scratch: Floats) -> float:
    """The score of any learner with centres, for one projected row."""
    if learner.kind == RBF_FEATURES:
        return _sum_rbf_features(point, stride, centres, pool, scratch)

    centre_count = centres.outputs
    dimensions = centres.inputs
    for first_centre in range(0, centre_count, VECTOR_FLOATS):
        chunk_start = centres.start + first_centre * (dimensions + 1)
        vectors.store(scratch, first_centre, _squared_distances(point, stride, dimensions, pool, chunk_start))
    squares = scratch[:centre_count]

    if learner.kind == SPHERES:
        return _sum_first_spheres(squares, pool[learner.values_start :], learner.group_size)
    heap = scratch[centre_count : centre_count + learner.group_size]
    return _vote_of_nearest(squares, pool[learner.values_start :], heap)


# Whole learners, and the stack. `units` (2, ...) is scratch space for one layer's inputs and outputs.


@step
def _score_with_centres(
    plan: Plan, learner: Record, values: Floats, row_count: int, batch: int, units: Floats, scores: Floats
) -> None:
    """Fills `scores` (block,) with the score of an `RbfFeatures`, `NearestCentres` or `Spheres` learner."""
    projection = plan.layers[learner.first_layer]
    centres = plan.layers[learner.first_layer + 1]
    input_columns = plan.indices[learner.first_index :]
    inputs = units[0]
    projected = units[1]
    for first_row in range(0, row_count, batch):
        for unit in range(projection.inputs):
            _copy_batch(values[input_columns[unit]], first_row, batch, inputs, unit * batch)
        _apply_layer(inputs, batch, projection, plan.pool, projected)
        scratch = inputs  # which the projection has finished with
        for row in range(min(batch, row_count - first_row)):
            scores[first_row + row] = _score_point(projected[row:], batch, learner, centres, plan.pool, scratch)


@step
def _score_network(
    plan: Plan, learner: Record, sources: Floats, row_count: int, batch: int, units: Floats, scores: Floats
) -> None:
    """Fills the start of `scores` (scores, block) with the outputs of a `Network` or a `Mixer`.

    `sources` (columns or scores, block) holds its inputs. A mixer writes over the scores that it reads.
    """
    layers = plan.layers[learner.first_layer : learner.first_layer + learner.layers]
    input_indices = plan.indices[learner.first_index :]
    for first_row in range(0, row_count, batch):
        activations = units[0]
        spare = units[1]
        for unit in range(layers[0].inputs):
            _copy_batch(sources[input_indices[unit]], first_row, batch, activations, unit * batch)
        for index in range(len(layers)):
            if index > 0:  # a ReLU lies between layers
                for element in range(layers[index].inputs * batch):
                    activations[element] = activations[element] if activations[element] > 0 else 0.0
            _apply_layer(activations, batch, layers[index], plan.pool, spare)
            activations, spare = spare, activations
        for output in range(layers[-1].outputs):
            _copy_batch(activations, output * batch, batch, scores[output], first_row)


@step
def _fill_scores(
    plan: Plan,
    values: Floats,
    bins: Bytes,
    row_count: int,
    batch: int,
    node_by_tree: NodeIndices,
    leaf_by_row: Bytes,
    units: Floats,
    scores: Floats,
) -> None:
    """Fills `scores` (scores, block) by running each base learner in turn."""
    for learner in plan.learners:
        learner_scores = scores[learner.first_score :]
        if learner.kind == TREES:
            _score_trees(plan, learner, bins, node_by_tree, leaf_by_row, learner_scores[0][:row_count])
        elif learner.kind == NETWORK or learner.kind == MIXER:
            sources = scores if learner.kind == MIXER else values
            _score_network(plan, learner, sources, row_count, batch, units, learner_scores)
        else:
            _score_with_centres(plan, learner, values, row_count, batch, units, learner_scores[0])


@step
def _apply_stack(scores: Floats, batch: int, stack: Record, pool: Floats, units: Floats, logits: Floats) -> None:
    """Fills `logits` (rows, classes) from `scores` (scores, block), leaving the first class's as it is."""
    inputs = units[0]
    outputs = units[1]
    for first_row in range(0, len(logits), batch):
        for score in range(len(scores)):
            _copy_batch(scores[score], first_row, batch, inputs, score * batch)
        _apply_layer(inputs, batch, stack, pool, outputs)
        for row in range(min(batch, len(logits) - first_row)):
            for output in range(stack.outputs):
                logits[first_row + row, output + 1] = outputs[output * batch + row]


@kernel
def compute_logits(rows: Floats, plan: Plan) -> Floats:
    """The logits (rows, classes) of `rows` (rows, features). The first class's logit is 0."""
    if len(rows) >= _MIN_ROWS_FOR_VECTORS:
        block = BLOCK_ROWS
        batch = VECTOR_FLOATS
    else:
        block = len(rows)
        batch = 1

    max_trees = max_scores = max_group_size = max_units = 0
    for learner in plan.learners:
        max_trees = max(max_trees, learner.trees)
        max_scores = max(max_scores, learner.scores_after)
        max_group_size = max(max_group_size, learner.group_size)
    for layer in plan.layers:
        max_units = max(max_units, layer.inputs, layer.outputs)

    stack = plan.layers[-1]
    pool = plan.pool
    logits = np.zeros((len(rows), stack.outputs + 1))
    values = np.zeros((len(plan.columns), block))
    scores = np.zeros((max_scores, block))
    bins = np.empty((len(plan.binnings), block), uint8)
    leaf_by_row = np.empty(block, uint8)
    node_by_tree = np.empty(max_trees, np.uint32)
    # The extra room is for a whole vector stored at the last unit, and for the heap of a vote.
    units = np.empty((2, max_units * batch + VECTOR_FLOATS + max_group_size))

    for first_row in range(0, len(rows), BLOCK_ROWS):
        row_count = min(BLOCK_ROWS, len(rows) - first_row)
        _fill_columns(rows, first_row, row_count, plan.columns, pool, values)
        _fill_bins(values, row_count, plan.binnings, pool, bins)
        _fill_scores(plan, values, bins, row_count, batch, node_by_tree, leaf_by_row, units, scores)
        _apply_stack(scores[: stack.inputs], batch, stack, pool, units, logits[first_row : first_row + row_count])
    return logits

"""The compiled scorer: rows in, logits out, a block of rows at a time.

Trees are swept for many rows and walked for few. Both add the same leaves in the same order, so a row's
logits do not depend on its company. Indices are unsigned, which spares numba's test for negative ones.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint8, uint64
from numpy.typing import NDArray

from breakeven._base.arrays import Floats, Ints
from breakeven._base.jit import kernel, step
from breakeven.model import vectors
from breakeven.model.form import LEAST_REACH
from breakeven.model.vectors import BLOCK, UNITS

MISSING_BIN = 255
MAX_LEAVES = 256
VALUE, CURVE, LOOKUP = range(3)
NETWORK, MIXER, BUMPS, NEAREST, SPHERES = range(5)
_LOGIT, _HOUR, _WEEKDAY, _DAY, _MONTH = range(1, 6)  # in the order of form.Transform
_SWEEP_FROM_ROWS = 8


def _record(**fields: str) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


# `start` and `leaves` point into `Plan.pool`; `size` is a lookup's categories or a search's steps.
COLUMN = _record(kind="u1", feature="u4", transform="u1", start="u8", size="u8")
LANE = _record(column="u4", start="u8", size="u8")
LAYER = _record(start="i8", inputs="i8", outputs="i8")  # for each UNITS outputs: their bias, then weights
NODE = _record(left="u4", lane="u4", leaf="u4", first="u1", span="u1")
SPLIT = _record(lane="u4", first="u1", span="u1", here="u1", right="u1")
MEMBER = _record(
    place="i8",  # into `Plan.places`: where each tree's splits start, or a network's columns
    trees="i8",
    depth="i8",
    first_node="i8",
    leaves="i8",
    sweeps="?",
    smoothing="f8",
    first_layer="i8",
    layers="i8",
    kind="u1",  # from BUMPS on, its second layer holds heights and centres, in place of bias and weights
    group="i8",  # the spheres of a set, or one more than the neighbours that vote
    first_score="i8",
    scores="i8",  # how many there are after it
)

Records = NDArray[Any]
Bytes = NDArray[np.uint8]


class Plan(NamedTuple):
    columns: Records
    lanes: Records
    members: Records
    layers: Records  # the last is the stack
    nodes: Records
    splits: Records
    places: Ints
    pool: Floats


@step
def _calendar(seconds: float, part: int) -> float:
    days = math.floor(min(max(seconds, -1e13), 1e13) / 86400)
    if part == _HOUR:
        return (seconds - days * 86400) / 3600
    if part == _WEEKDAY:
        return float((days + 3) % 7)
    # Years that start in March have their leap day last, and repeat every 146,097 days.
    day = (days + 719468) % 146097
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    return float(day - (153 * month + 2) // 5 + 1 if part == _DAY else (month + 2) % 12 + 1)


@step
def _transformed(x: float, transform: int) -> float:
    if math.isnan(x):
        return x
    if transform == _LOGIT:
        x = min(max(x, 1e-300), 1 - 1e-15)
        odds = math.log(x / (1 - x))
        return odds if odds >= -34 else -34 - math.log1p(-34 - odds)
    return _calendar(x, transform)


@step
def _count_below(x: float, pool: Floats, start: Any, steps: Any) -> Any:
    """How many edges lie below x. They form a search tree: the children of edge i are 2i and 2i + 1.

    This way of halving gives the compiler no choice that it could turn into a branch.
    """
    at = uint64(1)
    for _ in range(steps):
        at += at + uint64(pool[start + at] < x)
    return at - (uint64(1) << steps)


@step
def _apply_curve(values: Floats, size: int, pool: Floats, start: Any, steps: Any) -> None:
    missing, lowest, highest = pool[start], pool[start + uint64(1)], pool[start + uint64(2)]
    edges = start + uint64(3)
    pieces = edges + (uint64(1) << steps)
    for r in range(size):
        x = min(max(values[r], lowest), highest)
        piece = pieces + uint64(4) * _count_below(x, pool, edges, steps)
        d = x - pool[piece]
        y = pool[piece + uint64(1)] + d * (pool[piece + uint64(2)] + d * pool[piece + uint64(3)])
        values[r] = missing if math.isnan(values[r]) else y


@step
def _fill_columns(rows: Floats, first: int, size: int, columns: Records, pool: Floats, out: Floats) -> None:
    for c in range(len(columns)):
        column, values = columns[c], out[c]
        feature, start, count = column["feature"], column["start"], column["size"]
        for r in range(size):
            values[r] = rows[uint64(first + r), feature]
        if column["transform"]:
            for r in range(size):
                values[r] = _transformed(values[r], column["transform"])
        if column["kind"] == CURVE:
            _apply_curve(values, size, pool, start, count)
        elif column["kind"] == LOOKUP:
            for r in range(size):
                values[r] = pool[start + (uint64(values[r]) if 0 <= values[r] < count else count)]


@step
def _fill_bins(values: Floats, size: int, lanes: Records, pool: Floats, bins: Bytes) -> None:
    for lane in range(len(lanes)):
        column, start, steps = values[lanes[lane]["column"]], lanes[lane]["start"], lanes[lane]["size"]
        for r in range(size):
            below = uint8(_count_below(column[r], pool, start, steps))
            bins[lane, r] = MISSING_BIN if math.isnan(column[r]) else below


@step
def _walk(bins: Bytes, row: int, nodes: Records, depth: int, leaves: Floats, at: Any) -> float:
    """Steps all trees down a level at a time, so that their loads overlap."""
    for tree in range(len(at)):
        at[tree] = tree
    for _ in range(depth):
        for tree in range(len(at)):
            node = nodes[at[tree]]
            at[tree] = node["left"] + (uint8(bins[node["lane"], uint64(row)] - node["first"]) < node["span"])
    total = 0.0
    for tree in range(len(at)):
        total += leaves[nodes[at[tree]]["leaf"]]
    return total


@step
def _sweep(bins: Bytes, splits: Records, first_split: Ints, leaves: Floats, at: Bytes, total: Floats) -> None:
    """Takes the whole block through each split in turn: the rows that sit there and pass it move right."""
    total[:] = 0
    trees = len(first_split) - 1
    for tree in range(trees):
        nodes = vectors.full(uint8(0))
        for k in range(uint64(first_split[tree]), uint64(first_split[tree + 1])):
            split = splits[k]
            lane = vectors.load(bins, split["lane"] * BLOCK)
            nodes = vectors.move(nodes, lane, split["first"], split["span"], split["here"], split["right"])
        vectors.store(at, 0, nodes)
        own = leaves[first_split[tree] - first_split[0] + tree :]
        for r in range(len(total)):
            total[r] += own[at[r]]


@step
def _add_products(total: Any, scalars: Floats, first: int, stride: int, many: Floats, start: int, count: int) -> Any:
    for i in range(count):
        total = total + vectors.full(scalars[uint64(first + stride * i)]) * vectors.load(many, start + UNITS * i)
    return total


@step
def _dense(inputs: Floats, rows: int, layer: Any, pool: Floats, outputs: Floats) -> None:
    """On (units, rows) arrays, flat. A vector holds UNITS rows of one output, or for one row, UNITS outputs."""
    count = layer["inputs"]
    for j in range(0, layer["outputs"], UNITS // rows):
        bias = layer["start"] + j // UNITS * UNITS * (count + 1) + j % UNITS
        if rows == 1:
            total = _add_products(vectors.load(pool, bias), inputs, 0, 1, pool, bias + UNITS, count)
        else:
            total = _add_products(vectors.full(pool[bias]), pool, bias + UNITS, UNITS, inputs, 0, count)
        vectors.store(outputs, j * rows, total)


@step
def _squared_distances(point: Floats, stride: int, inputs: int, pool: Floats, at: int) -> Any:
    """To UNITS centres."""
    squares = vectors.full(0.0)
    for i in range(inputs):
        gap = vectors.full(point[uint64(i * stride)]) - vectors.load(pool, at + UNITS * (i + 1))
        squares = squares + gap * gap
    return squares


@step
def _bumps(point: Floats, stride: int, layer: Any, pool: Floats, scratch: Floats) -> float:
    at, sums = layer["start"], vectors.full(0.0)
    for _ in range(0, layer["outputs"], UNITS):
        squares = _squared_distances(point, stride, layer["inputs"], pool, at)
        sums = sums + vectors.load(pool, at) / (vectors.full(1.0) + vectors.sqrt(squares))
        at += UNITS * (layer["inputs"] + 1)
    vectors.store(scratch, 0, sums)
    total = 0.0
    for j in range(UNITS):
        total += scratch[j]
    return total


@step
def _vote(squares: Floats, votes: Floats, least: Floats) -> float:
    """`least` is room for the smallest of `squares`, as a heap whose first entry is its largest."""
    least[:] = np.inf
    for square in squares:
        if square < least[0]:
            at, child = 0, 1
            while child < len(least):
                if child + 1 < len(least) and least[child + 1] > least[child]:
                    child += 1
                if least[child] <= square:
                    break
                least[at] = least[child]
                at, child = child, 2 * child + 1
            least[at] = square
    reach, against, favour = least[0], votes[2 * len(squares)], votes[2 * len(squares) + 1]
    for centre in range(len(squares)):
        if squares[centre] < reach:
            weight = (reach - squares[centre]) / (reach + LEAST_REACH)
            against, favour = against + weight * votes[2 * centre], favour + weight * votes[2 * centre + 1]
    return math.log(favour / against)


@step
def _first_spheres(squares: Floats, limits_and_values: Floats, group: int) -> float:
    total = 0.0
    for first in range(0, len(squares), group):
        for sphere in range(first, first + group):
            if squares[sphere] < limits_and_values[sphere]:
                total += limits_and_values[len(squares) + sphere]
                break
    return total


@step
def _by_distances(point: Floats, stride: int, member: Any, layer: Any, pool: Floats, scratch: Floats) -> float:
    count, inputs, own = layer["outputs"], layer["inputs"], pool[member["leaves"] :]
    for first in range(0, count, UNITS):
        squares = _squared_distances(point, stride, inputs, pool, layer["start"] + first * (inputs + 1))
        vectors.store(scratch, first, squares)
    if member["kind"] == SPHERES:
        return _first_spheres(scratch[:count], own, member["group"])
    return _vote(scratch[:count], own, scratch[count : count + member["group"]])


@step
def _copy(source: Floats, start: int, rows: int, target: Floats, first: int) -> None:
    if rows == 1:
        target[uint64(first)] = source[uint64(start)]
    else:
        vectors.store(target, first, vectors.load(source, start))


@step
def _network_scores(
    plan: Plan, member: Any, values: Floats, size: int, rows: int, units: Floats, scores: Floats
) -> None:
    """Fills the first rows of `scores` (scores, records), `rows` records at a time. They may be rows of `values`."""
    layers = plan.layers[member["first_layer"] : member["first_layer"] + member["layers"]]
    columns = plan.places[member["place"] :]
    for r in range(0, size, rows):
        inputs, outputs = units[0], units[1]
        for i in range(layers[0]["inputs"]):
            _copy(values[columns[i]], r, rows, inputs, i * rows)
        if member["kind"] >= BUMPS:
            _dense(inputs, rows, layers[0], plan.pool, outputs)
            for own in range(min(rows, size - r)):
                if member["kind"] == BUMPS:
                    scores[0, r + own] = _bumps(outputs[own:], rows, layers[1], plan.pool, inputs)
                else:
                    scores[0, r + own] = _by_distances(outputs[own:], rows, member, layers[1], plan.pool, inputs)
            continue
        for number in range(len(layers)):
            for i in range(layers[number]["inputs"] * rows if number else 0):
                inputs[i] = inputs[i] if inputs[i] > 0 else 0.0
            _dense(inputs, rows, layers[number], plan.pool, outputs)
            inputs, outputs = outputs, inputs
        for j in range(layers[-1]["outputs"]):
            _copy(inputs, j * rows, rows, scores[j], r)


@step
def _stack(scores: Floats, rows: int, layer: Any, pool: Floats, units: Floats, logits: Floats) -> None:
    for r in range(0, len(logits), rows):
        for i in range(len(scores)):
            _copy(scores[i], r, rows, units[0], i * rows)
        _dense(units[0], rows, layer, pool, units[1])
        for own in range(min(rows, len(logits) - r)):
            for k in range(layer["outputs"]):
                logits[r + own, k + 1] = units[1, k * rows + own]


@step
def _tree_scores(plan: Plan, member: Any, bins: Bytes, at: Any, swept: Bytes, scores: Floats) -> None:
    leaves, trees = plan.pool[member["leaves"] :], member["trees"]
    if member["sweeps"] and len(scores) >= _SWEEP_FROM_ROWS:
        first_split = plan.places[member["place"] : member["place"] + trees + 1]
        _sweep(bins, plan.splits, first_split, leaves, swept, scores)
    else:
        for r in range(len(scores)):
            scores[r] = _walk(bins, r, plan.nodes[member["first_node"] :], member["depth"], leaves, at[:trees])
    if member["smoothing"]:
        for r in range(len(scores)):
            share = min(max(scores[r], 0.0), 1.0)
            scores[r] = math.log((share + member["smoothing"]) / (1 - share + member["smoothing"]))


@step
def _member_scores(
    plan: Plan, values: Floats, bins: Bytes, size: int, rows: int, at: Any, swept: Bytes, units: Floats, scores: Floats
) -> None:
    for member in plan.members:
        own = scores[member["first_score"] :]
        if member["trees"]:
            _tree_scores(plan, member, bins, at, swept, own[0][:size])
        else:
            _network_scores(plan, member, scores if member["kind"] == MIXER else values, size, rows, units, own)


@kernel
def logits_of(rows: Floats, plan: Plan) -> Floats:
    """(rows, features) -> (rows, classes); the first class's logit is 0."""
    stack, pool = plan.layers[-1], plan.pool
    width, together = (BLOCK, UNITS) if len(rows) >= _SWEEP_FROM_ROWS else (len(rows), 1)
    most_trees = most_units = most_scores = spare = 0
    for member in plan.members:
        most_trees, most_scores = max(most_trees, member["trees"]), max(most_scores, member["scores"])
        spare = max(spare, member["group"])
    for layer in plan.layers:
        most_units = max(most_units, layer["inputs"], layer["outputs"])
    logits = np.zeros((len(rows), stack["outputs"] + 1))
    values, scores = np.zeros((len(plan.columns), width)), np.zeros((most_scores, width))
    bins, swept = np.empty((len(plan.lanes), width), uint8), np.empty(width, uint8)
    at, units = np.empty(most_trees, np.uint32), np.empty((2, most_units * together + UNITS + spare))
    for first in range(0, len(rows), BLOCK):
        size = min(BLOCK, len(rows) - first)
        _fill_columns(rows, first, size, plan.columns, pool, values)
        _fill_bins(values, size, plan.lanes, pool, bins)
        _member_scores(plan, values, bins, size, together, at, swept, units, scores)
        _stack(scores[: stack["inputs"]], together, stack, pool, units, logits[first : first + size])
    return logits

"""The compiled part of boosting: growing one tree on binned inputs, and scoring with it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Floats, Ints
from breakeven._base.jit import kernel, step
from breakeven.training.preprocessing.inputs import Bins

# A row goes to node `left + 1` if its bin is above `last_left_bin`, and else to node `left`.
# A leaf is its own `left`, and its `last_left_bin` is `_HIGHEST_BIN`, so a row that has reached it stays there.
_NODE = np.dtype(
    [("left", "u4"), ("input", "u4"), ("last_left_bin", "u1"), ("depth", "u1"), ("value", "f8"), ("gain", "f8")],
    align=True,
)
_HIGHEST_BIN = 255

Nodes = NDArray[Any]  # of `_NODE`, level by level
RowIndices = NDArray[np.uint32]

NOISE_DRAWS = 4096
_MIN_LEAF_ROWS = 5

# The columns of a histogram. The first two are also those of `RoundData.gradients`.
_RESIDUAL = 0
_CURVATURE = 1
_ROW_COUNT = 2


class TreeParams(NamedTuple):
    """The hyperparameters of one tree.

    A split is drawn with odds `exp(gain / temperature)` times its input's preference. So a clear split is found
    exactly, and a doubtful one lands anywhere plausible, which the sum of trees smooths.
    """

    max_depth: int
    l2: float  # the ridge penalty on a leaf's value
    temperature: float
    min_gain: float  # that a split below the root must exceed
    input_share: float  # the chance that a split tries an input of average preference


class RoundData(NamedTuple):
    """What one round of boosting grows its tree on."""

    bins: Bins  # (inputs, rows)
    bin_counts: Ints  # for each input
    gradients: Floats  # (rows, 2): the residual and the curvature
    preferences: Floats  # for each input, with mean 1
    directions: Ints  # for each input: 1 if the tree must never fall as it rises, -1 if never rise, and else 0
    gumbel_noise: Floats  # `NOISE_DRAWS` standard Gumbel draws


class _NodeTotals(NamedTuple):
    """Sums over the rows in a node, and the bounds on its value that splits on monotone inputs have set above it."""

    residual: float
    curvature: float
    rows: int
    lowest: float
    highest: float


@step
def _sum_rows(rows: RowIndices, gradients: Floats, bounds: Floats) -> _NodeTotals:
    residual = 0.0
    curvature = 0.0
    for row in rows:
        residual += gradients[row, _RESIDUAL]
        curvature += gradients[row, _CURVATURE]
    return _NodeTotals(residual, curvature, len(rows), bounds[0], bounds[1])


@step
def _bounded_step(residual: float, curvature: float, totals: _NodeTotals, l2: float) -> float:
    """The Newton step of some of a node's rows, within the node's bounds."""
    return min(max(residual / (curvature + l2), totals.lowest), totals.highest)


@step
def _score_of_step(residual: float, curvature: float, value: float, l2: float) -> float:
    """Twice the fall in the loss's quadratic approximation, when some rows are given `value`."""
    return value * (2 * residual - value * (curvature + l2))


@step
def _fill_histogram(input_bins: Bins, rows: RowIndices, gradients: Floats, histogram: Floats) -> None:
    histogram[:] = 0
    for row in rows:
        row_bin = input_bins[row]
        histogram[row_bin, _RESIDUAL] += gradients[row, _RESIDUAL]
        histogram[row_bin, _CURVATURE] += gradients[row, _CURVATURE]
        histogram[row_bin, _ROW_COUNT] += 1


@step
def _draw_cut(
    histogram: Floats, totals: _NodeTotals, direction: int, noise: Floats, params: TreeParams
) -> tuple[float, float, int]:
    """Draws a cut of one input, and returns its gain with noise, its gain without, and its last left bin.

    Taking the highest gain after adding Gumbel noise is the same as drawing with odds `exp(gain / temperature)`.
    No cut is drawn whose two values run against `direction`.
    """
    unsplit_value = _bounded_step(totals.residual, totals.curvature, totals, params.l2)
    unsplit_score = _score_of_step(totals.residual, totals.curvature, unsplit_value, params.l2)
    best_noisy_gain = -np.inf
    best_gain = 0.0
    best_bin = 0
    left_residual = 0.0
    left_curvature = 0.0
    left_rows = 0.0
    for cut in range(len(histogram) - 1):
        left_residual += histogram[cut, _RESIDUAL]
        left_curvature += histogram[cut, _CURVATURE]
        left_rows += histogram[cut, _ROW_COUNT]
        if histogram[cut, _ROW_COUNT] != 0 and _MIN_LEAF_ROWS <= left_rows <= totals.rows - _MIN_LEAF_ROWS:
            right_residual = totals.residual - left_residual
            right_curvature = totals.curvature - left_curvature
            left_value = _bounded_step(left_residual, left_curvature, totals, params.l2)
            right_value = _bounded_step(right_residual, right_curvature, totals, params.l2)
            left_score = _score_of_step(left_residual, left_curvature, left_value, params.l2)
            right_score = _score_of_step(right_residual, right_curvature, right_value, params.l2)
            gain = left_score + right_score - unsplit_score
            noisy_gain = gain + params.temperature * noise[cut]
            if noisy_gain > best_noisy_gain and direction * (right_value - left_value) >= 0:
                best_noisy_gain = noisy_gain
                best_gain = gain
                best_bin = cut
    return best_noisy_gain, best_gain, best_bin


@step
def _draw_split(
    node: Any, rows: RowIndices, totals: _NodeTotals, data: RoundData, params: TreeParams, histogram: Floats
) -> bool:
    """Draws a split among a random part of the inputs, writes it to `node`, and says whether there was any."""
    best_noisy_gain = -np.inf
    for input_index in range(len(data.bins)):
        n_bins = data.bin_counts[input_index]
        preference = data.preferences[input_index]
        if n_bins < 2 or np.random.random() > params.input_share * preference:
            continue
        _fill_histogram(data.bins[input_index], rows, data.gradients, histogram[:n_bins])
        noise_offset = int(np.random.random() * (NOISE_DRAWS - n_bins))
        noise = data.gumbel_noise[noise_offset:]
        noisy_gain, gain, cut = _draw_cut(histogram[:n_bins], totals, data.directions[input_index], noise, params)
        # The odds are divided by the cuts on offer, or an input with many values would win by numbers alone.
        noisy_gain += params.temperature * np.log(preference / (n_bins - 1))
        if noisy_gain > best_noisy_gain:
            best_noisy_gain = noisy_gain
            node["gain"] = gain
            node["input"] = input_index
            node["last_left_bin"] = cut
    return best_noisy_gain > -np.inf


@step
def _partition(rows: RowIndices, input_bins: Bins, last_left_bin: int, right_rows: RowIndices) -> int:
    """Moves the rows that go left to the front, in order, and counts them. `right_rows` is scratch space."""
    n_left = 0
    n_right = 0
    for row in rows:
        # A branch here would often be mispredicted. So the row is written to both sides, and only one count moves on.
        goes_right = int(input_bins[row] > last_left_bin)
        rows[n_left] = row
        right_rows[n_right] = row
        n_left += 1 - goes_right
        n_right += goes_right
    for index in range(n_right):
        rows[n_left + index] = right_rows[index]
    return n_left


@step
def _bound_children(
    rows: RowIndices, n_left: int, totals: _NodeTotals, direction: int, gradients: Floats, l2: float, bounds: Floats
) -> None:
    """Fills `bounds` (2, 2) with the lowest and highest value of a split's left and right subtree.

    On a monotone input the two meet halfway between the children's values, so no leaf of one can pass one of the other.
    """
    bounds[:, 0] = totals.lowest
    bounds[:, 1] = totals.highest
    if direction == 0:
        return
    left = _sum_rows(rows[:n_left], gradients, bounds[0])
    left_value = _bounded_step(left.residual, left.curvature, totals, l2)
    right_value = _bounded_step(totals.residual - left.residual, totals.curvature - left.curvature, totals, l2)
    lower_child = 0 if direction > 0 else 1
    bounds[lower_child, 1] = bounds[1 - lower_child, 0] = (left_value + right_value) / 2


@kernel
def grow_tree(rows: RowIndices, data: RoundData, params: TreeParams, seed: int) -> Nodes:
    """Grows one tree, level by level, with a Newton step as each node's value. It reorders `rows`."""
    np.random.seed(seed)
    nodes = np.zeros(2 ** (params.max_depth + 1), _NODE)
    # The rows of node i are `rows[starts[i] : stops[i]]`.
    starts = np.zeros(len(nodes), np.int64)
    stops = np.zeros(len(nodes), np.int64)
    stops[0] = len(rows)
    bounds = np.full((len(nodes), 2), np.inf)
    bounds[0, 0] = -np.inf
    histogram = np.empty((_HIGHEST_BIN + 1, 3))
    scratch_rows = np.empty_like(rows)

    n_nodes = 1
    index = 0
    while index < n_nodes:
        node = nodes[index]
        node_rows = rows[starts[index] : stops[index]]
        totals = _sum_rows(node_rows, data.gradients, bounds[index])
        node["value"] = _bounded_step(totals.residual, totals.curvature, totals, params.l2)
        has_split = False
        if node["depth"] < params.max_depth and len(node_rows) >= 2 * _MIN_LEAF_ROWS:
            has_split = _draw_split(node, node_rows, totals, data, params, histogram)
        if has_split and (index == 0 or node["gain"] > params.min_gain):
            n_left = _partition(node_rows, data.bins[node["input"]], node["last_left_bin"], scratch_rows)
            left = n_nodes
            right = n_nodes + 1
            starts[left] = starts[index]
            stops[left] = starts[right] = starts[index] + n_left
            stops[right] = stops[index]
            nodes[left]["depth"] = nodes[right]["depth"] = node["depth"] + 1
            direction = data.directions[node["input"]]
            _bound_children(node_rows, n_left, totals, direction, data.gradients, params.l2, bounds[left : right + 1])
            node["left"] = left
            n_nodes += 2
        else:
            node["left"] = index
            node["last_left_bin"] = _HIGHEST_BIN
            node["gain"] = 0.0
        index += 1
    return nodes[:n_nodes]


@kernel
def add_tree_scores(nodes: Nodes, bins: Bins, scores: Floats) -> None:
    """Adds the value of each row's leaf to `scores`. All rows go down a level together, with no branch."""
    node_of_row = np.zeros(len(scores), np.uint32)
    tree_depth = nodes[-1]["depth"]
    for _ in range(tree_depth):
        for row in range(len(scores)):
            node = nodes[node_of_row[row]]
            goes_right = bins[node["input"], row] > node["last_left_bin"]
            node_of_row[row] = node["left"] + int(goes_right)
    for row in range(len(scores)):
        scores[row] += nodes[node_of_row[row]]["value"]

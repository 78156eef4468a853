"""The compiled part of boosting: growing one tree on binned inputs, and scoring with it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Floats, Ints
from breakeven._base.jit import kernel, step
from breakeven.training.inputs import Bins

# A row goes to node `left + 1` if its bin is above `last_left_bin`. A leaf is its own left, and no bin is above it.
NODE = np.dtype(
    [("left", "u4"), ("input", "u4"), ("last_left_bin", "u1"), ("depth", "u1"), ("value", "f8"), ("gain", "f8")],
    align=True,
)
NOISE_DRAWS = 4096

Nodes = NDArray[Any]
RowIndices = NDArray[np.uint32]

_MIN_LEAF_ROWS = 5


class Growth(NamedTuple):
    """A split is drawn with odds `exp(gain / temperature)` times its input's preference.

    So a clear split is found exactly, and a doubtful one lands anywhere plausible, which the sum of trees smooths.
    """

    depth: int
    l2: float
    temperature: float
    min_gain: float
    input_share: float


class Round(NamedTuple):
    """`gradients` is (rows, 2): the residual and the curvature. `noise` holds Gumbel draws."""

    bins: Bins
    bin_counts: Ints
    gradients: Floats
    preferences: Floats
    noise: Floats


@step
def _fill_histogram(bins: Bins, rows: RowIndices, gradients: Floats, histogram: Floats) -> None:
    histogram[:] = 0
    for row in rows:
        own = bins[row]
        histogram[own, 0] += gradients[row, 0]
        histogram[own, 1] += gradients[row, 1]
        histogram[own, 2] += 1


@step
def _draw_cut(histogram: Floats, totals: Any, noise: Floats, growth: Growth) -> tuple[float, float, int]:
    """The best cut's gain with noise, its gain without, and its bin."""
    residual, curvature, rows = totals
    unsplit = residual**2 / (curvature + growth.l2)
    best, best_gain, best_bin = -np.inf, 0.0, 0
    g = h = count = 0.0
    for cut in range(len(histogram) - 1):
        g, h, count = g + histogram[cut, 0], h + histogram[cut, 1], count + histogram[cut, 2]
        if histogram[cut, 2] and _MIN_LEAF_ROWS <= count <= rows - _MIN_LEAF_ROWS:
            gain = g * g / (h + growth.l2) + (residual - g) ** 2 / (curvature - h + growth.l2) - unsplit
            noisy = gain + growth.temperature * noise[cut]
            if noisy > best:
                best, best_gain, best_bin = noisy, gain, cut
    return best, best_gain, best_bin


@step
def _draw_split(node: Any, rows: RowIndices, totals: Any, state: Round, growth: Growth, scratch: Floats) -> bool:
    best = -np.inf
    for index in range(len(state.bins)):
        size, preference = state.bin_counts[index], state.preferences[index]
        if size < 2 or np.random.random() > growth.input_share * preference:
            continue
        _fill_histogram(state.bins[index], rows, state.gradients, scratch[:size])
        noise = state.noise[int(np.random.random() * (NOISE_DRAWS - size)) :]
        noisy, gain, cut = _draw_cut(scratch[:size], totals, noise, growth)
        # Divided by the cuts on offer, or an input with many values would win by numbers alone.
        noisy += growth.temperature * np.log(preference / (size - 1))
        if noisy > best:
            best, node["gain"], node["input"], node["last_left_bin"] = noisy, gain, index, cut
    return best > -np.inf


@step
def _partition(rows: RowIndices, bins: Bins, last_left_bin: int, spare: RowIndices) -> int:
    """Moves the rows that go left to the front, in order, and counts them."""
    left = right = 0
    for row in rows:
        goes_right = bins[row] > last_left_bin
        rows[left] = spare[right] = row
        left, right = left + 1 - goes_right, right + goes_right
    for moved in range(right):
        rows[left + moved] = spare[moved]
    return left


@kernel
def grow(rows: RowIndices, state: Round, growth: Growth, seed: int) -> Nodes:
    """One tree, level by level, with a Newton step in each leaf. `rows` is reordered."""
    np.random.seed(seed)
    nodes = np.zeros(2 << growth.depth, NODE)
    starts, stops = np.zeros(len(nodes), np.int64), np.zeros(len(nodes), np.int64)
    scratch, spare = np.empty((256, 3)), np.empty_like(rows)
    stops[0], count, at = len(rows), 1, 0
    while at < count:
        node, own = nodes[at], rows[starts[at] : stops[at]]
        residual = curvature = 0.0
        for row in own:
            residual, curvature = residual + state.gradients[row, 0], curvature + state.gradients[row, 1]
        node["value"] = residual / (curvature + growth.l2)
        may_split = node["depth"] < growth.depth and len(own) >= 2 * _MIN_LEAF_ROWS
        found = may_split and _draw_split(node, own, (residual, curvature, len(own)), state, growth, scratch)
        if found and (at == 0 or node["gain"] > growth.min_gain):
            middle = starts[at] + _partition(own, state.bins[node["input"]], node["last_left_bin"], spare)
            starts[count], stops[count], starts[count + 1], stops[count + 1] = starts[at], middle, middle, stops[at]
            nodes[count]["depth"] = nodes[count + 1]["depth"] = node["depth"] + 1
            node["left"], count = count, count + 2
        else:
            node["left"], node["last_left_bin"], node["gain"] = at, 255, 0.0
        at += 1
    return nodes[:count]


@kernel
def add_tree(nodes: Nodes, bins: Bins, scores: Floats) -> None:
    at = np.zeros(len(scores), np.uint32)
    for _ in range(nodes[-1]["depth"]):
        for row in range(len(scores)):
            node = nodes[at[row]]
            at[row] = node["left"] + (bins[node["input"], row] > node["last_left_bin"])
    for row in range(len(scores)):
        scores[row] += nodes[at[row]]["value"]

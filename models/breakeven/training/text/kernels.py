"""Fits many logistic regressions on one sparse matrix at once.

Each regression is a *lane*: a column of the arrays here, with its own rows and penalties. Lanes share nothing but the
reading of the matrix, which is most of the work. `columns`, `spans` and `scales` are those of an `NgramMatrix`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.jit import kernel, step

Lanes = NDArray[np.float32]

_NEWTON_STEPS = 3
_MAX_NEWTON_STEP = 2.0  # in log-odds


@kernel
def sum_by_column(columns: NDArray[np.uint32], spans: Ints, values: Lanes, n_columns: int) -> Lanes:
    """For each column, the sum of `values`, (rows, lanes), over the rows that have it."""
    sums = np.zeros((n_columns, values.shape[1]), np.float32)
    for row in range(len(values)):
        for column in columns[spans[row, 0] : spans[row, 1]]:
            for lane in range(values.shape[1]):
                sums[column, lane] += values[row, lane]
    return sums


@kernel
def sum_by_row(columns: NDArray[np.uint32], spans: Ints, values: Lanes) -> Lanes:
    """For each row, the sum of `values`, (columns, lanes), over the columns that it has."""
    sums = np.empty((len(spans), values.shape[1]), np.float32)
    for row in range(len(sums)):
        _sum_rows(values, columns[spans[row, 0] : spans[row, 1]], sums[row])
    return sums


@kernel
def fit_lanes(
    columns: NDArray[np.uint32],
    spans: Ints,
    scales: Floats,
    is_positive: Flags,
    row_weights: Lanes,
    variances: Lanes,
    offset: float,
    order: Ints,
) -> Lanes:
    """Returns the weights, (columns, lanes), by dual coordinate ascent (Shalev-Shwartz and Zhang 2013).

    A weight has a normal prior with its entry of `variances`. `row_weights` is (rows, lanes), and a row with 0 has no
    effect on that lane. `offset` is added to every row's log-odds. Rows are visited in `order`, which may repeat them.
    """
    lanes = variances.shape[1]
    weights = np.zeros(variances.shape, np.float32)
    duals = np.zeros(row_weights.shape, np.float32)
    variance_sums = sum_by_row(columns, spans, variances)
    sums = np.empty(lanes, np.float32)
    steps = np.empty(lanes, np.float32)
    for row in order:
        own_columns = columns[spans[row, 0] : spans[row, 1]]
        _sum_rows(weights, own_columns, sums)
        for lane in range(lanes):
            steps[lane] = 0
            reach = variance_sums[row, lane] * scales[row] ** 2  # how far a unit of its dual moves the row's log-odds
            if row_weights[row, lane] > 0 and reach > 0:
                log_odds = offset + sums[lane] * scales[row]
                change = _solve_dual(log_odds, duals[row, lane], reach, row_weights[row, lane], is_positive[row])
                duals[row, lane] += change
                steps[lane] = change * scales[row]
        for column in own_columns:
            for lane in range(lanes):
                weights[column, lane] += steps[lane] * variances[column, lane]
    return weights


@step
def _sum_rows(values: Lanes, rows: NDArray[np.uint32], sums: Lanes) -> None:
    for lane in range(len(sums)):
        sums[lane] = 0
    for row in rows:
        for lane in range(len(sums)):
            sums[lane] += values[row, lane]


@step
def _solve_dual(log_odds: float, dual: float, reach: float, weight: float, is_positive: bool) -> float:
    """The change of a row's dual that makes it the row's weighted residual, at the log-odds that it leads to."""
    change = 0.0
    for _ in range(_NEWTON_STEPS):
        probability = 1 / (1 + math.exp(-log_odds - reach * change))
        gap = weight * (is_positive - probability) - dual - change
        slope = 1 + weight * reach * probability * (1 - probability)
        limit = _MAX_NEWTON_STEP / reach
        change += min(max(gap / slope, -limit), limit)
    return change

"""The decision, for any number of classes and actions: the action of least expected cost."""

import math

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.jit import kernel, step

# The rows of `choose`'s answer. After them come a probability by class, then an expected cost by action.
ACTION, PROBABILITY, MODEL_PROBABILITY, THRESHOLD, EXPECTED_COST, BY_CLASS = range(6)

_TIE = 1e-14  # expected costs this near, relative to their terms, differ only by rounding
_LEAST, _MOST = 1e-300, 1 - 2.0**-53


@step
def _softmax(logits: Floats, out: Floats) -> None:
    top, total = -math.inf, 0.0
    for k in range(len(logits)):
        top = max(top, logits[k])
    for k in range(len(logits)):
        out[k] = 1.0 if logits[k] == top else math.exp(logits[k] - top)
        total += out[k]
    for k in range(len(logits)):
        out[k] = min(max(out[k] / total, _LEAST), _MOST)


@step
def _cut(false_alarm: float, miss: float) -> float:
    """Where two actions tie, given what the second loses on a negative and the first on a positive."""
    if (false_alarm > 0 and miss > 0) or (false_alarm < 0 and miss < 0):
        return false_alarm / (false_alarm + miss)
    return 0.0 if false_alarm < 0 or miss > 0 else 1.0


@step
def _choose_row(logits: Floats, shift: Floats, cost: Floats, prices: Floats, out: Floats) -> None:
    actions, classes = prices.shape
    p, expected = out[BY_CLASS : BY_CLASS + classes], out[BY_CLASS + classes :]
    _softmax(logits, p)
    out[MODEL_PROBABILITY] = p[-1]
    for k in range(classes):
        p[k] = logits[k] + shift[k]
    _softmax(p, p)
    best, least = 0, math.inf
    for a in range(actions):
        expected[a] = priced = size = 0.0
        for k in range(classes):
            expected[a] += p[k] * cost[a, k]
            priced += p[k] * (cost[a, k] + prices[a, k])
            size += p[k] * abs(cost[a, k] + prices[a, k])
        if priced + _TIE * size < least:
            best, least = a, priced - _TIE * size
    out[ACTION], out[PROBABILITY], out[EXPECTED_COST], out[THRESHOLD] = best, p[-1], expected[best], math.nan
    for a in range(actions):
        if math.isnan(expected[a]):
            out[EXPECTED_COST] = math.nan
    if actions == 2 and classes == 2:
        false_alarm = (cost[1, 0] + prices[1, 0]) - (cost[0, 0] + prices[0, 0])
        out[THRESHOLD] = _cut(false_alarm, (cost[0, 1] + prices[0, 1]) - (cost[1, 1] + prices[1, 1]))


@step
def _choose_rows(logits: Floats, shifts: Floats, costs: Floats, prices: Floats, out: Floats) -> None:
    for r in range(len(logits)):
        _choose_row(
            logits[r], shifts[r if len(shifts) > 1 else 0], costs[r if len(costs) > 1 else 0], prices, out[:, r]
        )


@kernel
def choose(logits: Floats, shifts: Floats, costs: Floats, prices: Floats) -> Floats:
    """Decides each row of `logits` (rows, classes), whose last class is the positive one.

    `shifts` (rows or 1, classes) correct the logits to the prior. `costs` is (rows or 1, actions, classes).
    `prices` (actions, classes) count in the choice and the threshold, and never in an expected cost.
    A tie goes to the earlier action. The threshold is NaN unless there are two classes and two actions.
    A NaN among a row's costs makes its expected cost NaN, and its action void.
    """
    out = np.empty((BY_CLASS + prices.shape[0] + prices.shape[1], len(logits)))
    _choose_rows(logits, shifts, costs, prices, out)
    return out

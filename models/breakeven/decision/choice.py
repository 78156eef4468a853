"""The decision, for any number of classes and actions: the action of least expected cost."""

import math

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.jit import kernel, step

# The rows of the array that `choose` returns, which has a column for each record.
ACTION = 0  # the index of the chosen action
PROBABILITY = 1  # of the positive class, corrected to the prior
MODEL_PROBABILITY = 2  # the same before that correction
THRESHOLD = 3  # the corrected probability at which the two actions tie
EXPECTED_COST = 4  # of the chosen action
BY_CLASS = 5  # from here on: a corrected probability for each class, then an expected cost for each action

_TIE_TOLERANCE = 1e-14  # expected costs this near, relative to their terms, differ only by rounding

# A probability stays strictly between 0 and 1, so that its logit is finite.
_MIN_PROBABILITY = 1e-300
_MAX_PROBABILITY = 1 - 2.0**-53


@step
def _softmax(logits: Floats, probabilities: Floats) -> None:
    """Fills `probabilities`, which may be the same array as `logits`."""
    largest = -math.inf
    for label in range(len(logits)):
        largest = max(largest, logits[label])
    total = 0.0
    for label in range(len(logits)):
        probabilities[label] = 1.0 if logits[label] == largest else math.exp(logits[label] - largest)
        total += probabilities[label]
    for label in range(len(logits)):
        probabilities[label] = min(max(probabilities[label] / total, _MIN_PROBABILITY), _MAX_PROBABILITY)


@step
def _break_even_probability(costs: Floats, prices: Floats) -> float:
    """The probability at which two actions tie, for two classes. It is 0 or 1 where one action always wins."""
    # What the second action loses on a negative, and what the first loses on a positive.
    false_alarm = (costs[1, 0] + prices[1, 0]) - (costs[0, 0] + prices[0, 0])
    miss = (costs[0, 1] + prices[0, 1]) - (costs[1, 1] + prices[1, 1])
    if (false_alarm > 0 and miss > 0) or (false_alarm < 0 and miss < 0):
        return false_alarm / (false_alarm + miss)  # type: ignore[no-any-return]
    if false_alarm < 0 or miss > 0:
        return 0.0
    return 1.0


@step
def _choose_row(logits: Floats, shift: Floats, costs: Floats, prices: Floats, decision: Floats) -> None:
    """Fills `decision`, which is one record's column of the result."""
    actions, classes = prices.shape
    probabilities = decision[BY_CLASS : BY_CLASS + classes]
    expected_costs = decision[BY_CLASS + classes :]

    _softmax(logits, probabilities)
    decision[MODEL_PROBABILITY] = probabilities[-1]
    shifted_logits = probabilities  # a step cannot allocate, so they borrow its space
    for label in range(classes):
        shifted_logits[label] = logits[label] + shift[label]
    _softmax(shifted_logits, probabilities)

    best_action = 0
    cost_to_beat = math.inf
    for action in range(actions):
        expected_costs[action] = 0.0
        priced_cost = 0.0
        magnitude = 0.0
        for label in range(classes):
            expected_costs[action] += probabilities[label] * costs[action, label]
            priced_cell = costs[action, label] + prices[action, label]
            priced_cost += probabilities[label] * priced_cell
            magnitude += probabilities[label] * abs(priced_cell)
        if priced_cost + _TIE_TOLERANCE * magnitude < cost_to_beat:
            best_action = action
            cost_to_beat = priced_cost - _TIE_TOLERANCE * magnitude

    decision[ACTION] = best_action
    decision[PROBABILITY] = probabilities[-1]
    decision[EXPECTED_COST] = expected_costs[best_action]
    for action in range(actions):
        if math.isnan(expected_costs[action]):
            decision[EXPECTED_COST] = math.nan
    if actions == 2 and classes == 2:
        decision[THRESHOLD] = _break_even_probability(costs, prices)
    else:
        decision[THRESHOLD] = math.nan


@step
def _choose_rows(logits: Floats, shifts: Floats, costs: Floats, prices: Floats, decisions: Floats) -> None:
    """The loop of `choose`. It is a step, so that taking a row's slices counts no references."""
    for row in range(len(logits)):
        shift_row = row if len(shifts) > 1 else 0
        cost_row = row if len(costs) > 1 else 0
        _choose_row(logits[row], shifts[shift_row], costs[cost_row], prices, decisions[:, row])


@kernel
def choose(logits: Floats, shifts: Floats, costs: Floats, prices: Floats) -> Floats:
    """Decides each row of `logits` (rows, classes), whose last class is the positive one.

    `shifts` (rows or 1, classes) correct the logits to the prior. `costs` is (rows or 1, actions, classes).
    `prices` (actions, classes) count in the choice and the threshold, and never in an expected cost.

    The result is (BY_CLASS + classes + actions, rows), and the constants above name its rows. A tie goes to the earlier
    action. The threshold is NaN unless there are two classes and two actions. A NaN among a record's costs makes its
    expected cost NaN, and its action void.
    """
    actions, classes = prices.shape
    decisions = np.empty((BY_CLASS + classes + actions, len(logits)))
    _choose_rows(logits, shifts, costs, prices, decisions)
    return decisions

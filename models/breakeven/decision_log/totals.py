"""Running totals of past decisions and their outcomes, from which every cost figure is worked out.

Totals add up, so a long log can be read in chunks, and periods and revisions can be pooled afterwards.
"""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.decision_log.entries import Entries, Exploration

NO_OUTCOME = -1  # the label of a decision whose outcome is unknown

# The decisions for which one action was planned fall into two arms: those that took it, and those that explored.
AS_PLANNED = 0
EXPLORED = 1
ARMS = 2

# The bins of the calibration table. They are narrow near 0, where most probabilities of a rare class are.
PROBABILITY_EDGES = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0)
PROBABILITY_BINS = len(PROBABILITY_EDGES) - 1

Amount = TypeVar("Amount", float, Floats)


class Totals(NamedTuple, Generic[Amount]):
    """Sums over a set of decisions. Every field is a number, or every field is an array of the same shape."""

    # Over all of the decisions.
    decisions: Amount
    expected_cost: Amount
    min_cost: Amount  # the realised cost if every unknown outcome were the cheapest
    max_cost: Amount  # and if every one were the dearest
    may_gain: Amount  # how many could have a cost below 0
    expected_cost_squared: Amount
    # Of the distance d of a decision's cost from its expected cost, the expectations of |d|, d * d and d * |d|.
    absolute_deviation: Amount
    variance: Amount
    signed_variance: Amount

    # Over the decisions that have an outcome.
    with_outcome: Amount
    positives: Amount
    probability: Amount  # of the positive class, as it was predicted
    realised_cost: Amount  # of the action that was taken
    realised_cost_squared: Amount
    planned_cost: Amount  # what the planned action would have cost, had it been taken
    planned_cost_squared: Amount


# Totals whose fields have the shape (planned actions, arms, bins of probability).
BinnedTotals = Totals[Floats]


class Design(NamedTuple):
    """The actions of a revision, and how it explores. The totals of revisions with the same design can be pooled."""

    actions: tuple[str, ...]
    exploration: Exploration | None


TotalsByDesign = dict[Design, BinnedTotals]


def sum_decisions(entries: Entries, labels: Ints) -> BinnedTotals:
    """Sums decisions by planned action, arm and bin of probability. `labels` index the classes, or are `NO_OUTCOME`."""
    actions, classes = entries.costs.shape[1:]
    shape = (actions, ARMS, PROBABILITY_BINS)
    arms = np.where(entries.explored, EXPLORED, AS_PLANNED)
    inner_edges = PROBABILITY_EDGES[1:-1]
    bins = np.digitize(entries.probability, inner_edges)
    cells = np.ravel_multi_index((entries.planned_actions, arms, bins), shape)

    def sum_by_cell(values: Floats) -> Floats:
        sums = np.bincount(cells, weights=values, minlength=math.prod(shape))
        return np.asarray(sums, np.float64).reshape(shape)

    has_outcome = labels != NO_OUTCOME
    is_positive = labels == classes - 1
    every_row = np.arange(len(labels))
    costs_by_class = entries.costs_of_taken_actions
    realised_cost = np.where(has_outcome, costs_by_class[every_row, labels], 0.0)
    planned_cost = np.where(has_outcome, entries.costs[every_row, entries.planned_actions, labels], 0.0)
    deviations = costs_by_class - entries.expected_cost[:, None]
    absolute_deviations = entries.class_probabilities * np.abs(deviations)
    return Totals(
        decisions=sum_by_cell(np.ones(len(labels))),
        expected_cost=sum_by_cell(entries.expected_cost),
        min_cost=sum_by_cell(np.where(has_outcome, realised_cost, costs_by_class.min(axis=1))),
        max_cost=sum_by_cell(np.where(has_outcome, realised_cost, costs_by_class.max(axis=1))),
        may_gain=sum_by_cell(np.where(costs_by_class.min(axis=1) < 0, 1.0, 0.0)),
        expected_cost_squared=sum_by_cell(entries.expected_cost**2),
        absolute_deviation=sum_by_cell(absolute_deviations.sum(axis=1)),
        variance=sum_by_cell(np.vecdot(absolute_deviations, np.abs(deviations))),
        signed_variance=sum_by_cell(np.vecdot(absolute_deviations, deviations)),
        with_outcome=sum_by_cell(np.where(has_outcome, 1.0, 0.0)),
        positives=sum_by_cell(np.where(is_positive, 1.0, 0.0)),
        probability=sum_by_cell(np.where(has_outcome, entries.probability, 0.0)),
        realised_cost=sum_by_cell(realised_cost),
        realised_cost_squared=sum_by_cell(realised_cost**2),
        planned_cost=sum_by_cell(planned_cost),
        planned_cost_squared=sum_by_cell(planned_cost**2),
    )


def add_totals(first: Totals[Amount], second: Totals[Amount]) -> Totals[Amount]:
    """The totals of two sets of decisions together."""
    sums = [left + right for left, right in zip(first, second, strict=True)]
    return Totals(*sums)


def pool_totals(parts: Iterable[TotalsByDesign]) -> TotalsByDesign:
    """Adds up the totals of several periods, revisions or chunks, design by design."""
    pooled: TotalsByDesign = {}
    for part in parts:
        for design, binned in part.items():
            if design in pooled:
                pooled[design] = add_totals(pooled[design], binned)
            else:
                pooled[design] = binned
    return pooled


def arm_totals(binned: BinnedTotals, action: int, arm: int) -> Totals[float]:
    """The totals of one arm of one planned action, over all bins."""
    sums = [float(field[action, arm].sum()) for field in binned]
    return Totals(*sums)


def action_totals(binned: BinnedTotals, action: int) -> Totals[float]:
    """The totals of one planned action, over both arms and all bins."""
    return add_totals(arm_totals(binned, action, AS_PLANNED), arm_totals(binned, action, EXPLORED))


def grand_totals(totals_by_design: TotalsByDesign) -> Totals[float]:
    """The totals of all decisions. There must be at least one design."""
    per_design = []
    for binned in totals_by_design.values():
        sums = [float(field.sum()) for field in binned]
        per_design.append(Totals(*sums))
    return reduce(add_totals, per_design)

"""What outcomes show of past decisions, and where they show nothing.

Whether an outcome is reported depends on the action and often on the outcome itself. So decisions are grouped by
the action that was planned, and a group counts only if nearly all of it has outcomes, or nearly all of the random
part of it that was explored. That part then stands for the whole group, weighted by one over its share.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.decision.choice import EXPECTED_COST, PROBABILITY
from breakeven.decision_log.entries import Entries, Exploration
from breakeven.errors import quote

UNKNOWN_SHARE = 0.05  # of the rarer side, since every missing outcome could be one of those
MIN_EXPLORED = 20

_EDGES = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0)
# The sums kept. `_LEAST` and `_MOST` bound the cost paid; from `_PAID` on they are over decisions with outcomes.
_COUNT, _EXPECTED, _LEAST, _MOST, _LABELLED, _PAID, _PAID_2, _PLANNED, _PLANNED_2, _PROBABILITY, _POSITIVE = range(11)
_KEPT, _EXPLORED = range(2)


class Design(NamedTuple):
    """Revisions with the same design can be pooled."""

    actions: tuple[str, ...]
    exploration: Exploration | None


Books = dict[Design, Floats]  # sums by planned action, kept or explored, and bin of probability


@dataclass(frozen=True, kw_only=True)
class CalibrationBin:
    """`probability` and `observed` are null where some of the bin's outcomes are unknown."""

    low: float
    high: float
    decisions: int
    probability: float | None
    observed: float | None


@dataclass(frozen=True, kw_only=True)
class ActionAccount:
    """Of the decisions for which this action was planned."""

    decisions: int
    with_outcome: int
    expected_cost: float
    realised_cost: float | None


@dataclass(frozen=True, kw_only=True)
class Account:
    """Costs are per decision. A null figure cannot be identified, and `unidentified` says why.

    `realised_cost_interval` is at 95%. `realised_cost_bounds` hold whatever the unknown outcomes are.
    """

    decisions: int
    share_with_outcome: float
    expected_cost: float
    realised_cost: float | None
    realised_cost_interval: tuple[float, float] | None
    realised_cost_bounds: tuple[float, float]
    realised_prior: float | None
    by_action: dict[str, ActionAccount]
    calibration: list[CalibrationBin]
    unidentified: list[str]


def sums_of(entries: Entries, labels: Ints) -> Floats:
    """`labels` are -1 where there is no outcome."""
    each, costs, has = np.arange(len(labels)), entries.costs, labels >= 0
    taken, p = costs[each, entries.actions], entries.numbers[:, PROBABILITY]
    paid, planned = has * taken[each, labels], has * costs[each, entries.planned, labels]
    bounds = (np.where(has, paid, taken.min(axis=1)), np.where(has, paid, taken.max(axis=1)))
    columns = [np.ones(len(each)), entries.numbers[:, EXPECTED_COST], *bounds, has, paid, paid**2, planned, planned**2]
    columns += [has * p, labels == costs.shape[2] - 1]
    shape = costs.shape[1], 2, len(_EDGES) - 1
    cells = np.ravel_multi_index(
        (entries.planned, entries.explored.astype(np.int64), np.digitize(p, _EDGES[1:-1])), shape
    )
    sums = [np.bincount(cells, column, math.prod(shape)) for column in columns]
    return np.array(sums, np.float64).T.reshape(*shape, -1)


def pooled(books: Iterable[Books]) -> Books:
    total: Books = {}
    for design, sums in (item for each in books for item in each.items()):
        total[design] = total.get(design, 0.0) + sums
    return total


def outcome_weights(books: Books) -> dict[Design, Floats]:
    """(planned actions, 2): how many decisions one with an outcome stands for, kept or explored; NaN if none can."""
    explored: dict[str, Floats] = defaultdict(lambda: np.zeros(_POSITIVE + 1))
    for design, sums in books.items():
        for name, own in zip(design.actions, sums[:, _EXPLORED].sum(axis=1), strict=True):
            explored[name] += own
    found = {design: np.full((len(design.actions), 2), np.nan) for design in books}
    for design, sums in books.items():
        for action, (name, group) in enumerate(zip(design.actions, sums.sum(axis=2), strict=True)):
            whole, drawn, exploration = group.sum(axis=0), group[_EXPLORED], design.exploration
            if _is_complete(whole):
                found[design][action] = whole[_COUNT] / whole[_LABELLED] if whole[_LABELLED] else 0
            elif exploration and exploration.source == action and _is_complete(explored[name], least=MIN_EXPLORED):
                # The share that was drawn is the better weight, once there are enough to go by.
                is_many = drawn[_LABELLED] >= MIN_EXPLORED
                found[design][action] = 0, whole[_COUNT] / drawn[_LABELLED] if is_many else 1 / exploration.share
    return found


def _is_complete(sums: Floats, *, least: int = 0) -> bool:
    rarer = min(sums[_POSITIVE], sums[_LABELLED] - sums[_POSITIVE])
    return bool(sums[_COUNT] - sums[_LABELLED] <= UNKNOWN_SHARE * rarer and sums[_LABELLED] >= least)


def unidentified(books: Books) -> list[str]:
    reasons = []
    for design, weights in outcome_weights(books).items():
        for action in np.flatnonzero(np.isnan(weights[:, 0])):
            group, name = books[design][action].sum(axis=1), quote(design.actions[action])
            if design.exploration is not None and design.exploration.source == action:
                count, labelled = group[_EXPLORED, [_COUNT, _LABELLED]]
                reasons.append(
                    f"Of the {count:,.0f} explored decisions that would have been {name}, {labelled:,.0f} have an "
                    f"outcome. It takes nearly all, and at least {MIN_EXPLORED}."
                )
            else:
                count, labelled = group[:, [_COUNT, _LABELLED]].sum(axis=0)
                reasons.append(
                    f"Of the {count:,.0f} decisions that were {name}, {labelled:,.0f} have an outcome, and the rest "
                    "may differ. Report them, set assume_outcome if silence has a meaning, or explore."
                )
    return reasons


def account_of(books: Books) -> Account:
    """Of at least one decision."""
    totals = np.sum([sums.sum(axis=(0, 1, 2)) for sums in books.values()], axis=0)
    weighed = [(design, books[design], weights) for design, weights in outcome_weights(books).items()]
    weighted = np.sum([np.einsum("as,asbc->bc", np.nan_to_num(weights), sums) for _, sums, weights in weighed], axis=0)
    unknown = np.sum([sums[np.isnan(weights)][..., _COUNT].sum(axis=0) for _, sums, weights in weighed], axis=0)
    counts = np.sum([sums[..., _COUNT].sum(axis=(0, 1)) for sums in books.values()], axis=0)
    by_action: dict[str, Floats] = {}
    for design, sums, own_weights in weighed:
        for name, group, weights in zip(design.actions, sums.sum(axis=2), own_weights, strict=True):
            own = np.array([*group[:, [_COUNT, _LABELLED, _EXPECTED]].sum(axis=0), *_realised(group, weights)])
            by_action[name] = by_action.get(name, 0.0) + own
    count = float(totals[_COUNT])
    paid, variance = np.sum(list(by_action.values()), axis=0)[3:].tolist()
    reach = 1.959964 * math.sqrt(variance)
    return Account(
        decisions=round(count),
        share_with_outcome=totals[_LABELLED] / count,
        expected_cost=totals[_EXPECTED] / count,
        realised_cost=_known(paid / count),
        realised_cost_interval=None if math.isnan(paid) else ((paid - reach) / count, (paid + reach) / count),
        realised_cost_bounds=(totals[_LEAST] / count, totals[_MOST] / count),
        realised_prior=None if unknown.any() else weighted[:, _POSITIVE].sum() / count,
        by_action={name: _action_account(*own[:4]) for name, own in by_action.items() if own[0]},
        calibration=_calibration(counts, weighted, unknown),
        unidentified=unidentified(books),
    )


def _realised(group: Floats, weights: Floats) -> tuple[float, float]:
    """A group's total cost and its variance. An explored decision's outcome also prices the action that was planned."""
    kept, explored = group[_KEPT], group[_EXPLORED]
    count = kept[_COUNT] + explored[_COUNT]
    if np.isnan(weights[0]):  # a cost that is the same for every class needs no outcome
        least, most = group[:, _LEAST].sum(), group[:, _MOST].sum()
        return (least, 0.0) if least == most else (math.nan, math.nan)
    if weights[_KEPT] or not count:
        return _total(count, *group[:, [_LABELLED, _PAID, _PAID_2]].sum(axis=0))
    planned = _total(
        weights[_EXPLORED] * explored[_LABELLED] - explored[_COUNT], *explored[[_LABELLED, _PLANNED, _PLANNED_2]]
    )
    paid = _total(explored[_COUNT], *explored[[_LABELLED, _PAID, _PAID_2]])
    return planned[0] + paid[0], planned[1] + paid[1]


def _total(count: float, seen: float, total: float, squares: float) -> tuple[float, float]:
    return (count * total / seen, count**2 / seen * max(squares / seen - (total / seen) ** 2, 0)) if seen else (0, 0)


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


def _action_account(count: float, labelled: float, expected: float, paid: float) -> ActionAccount:
    return ActionAccount(
        decisions=round(count),
        with_outcome=round(labelled),
        expected_cost=expected / count,
        realised_cost=_known(paid / count),
    )


def _calibration(counts: Floats, weighted: Floats, unknown: Floats) -> list[CalibrationBin]:
    bins = []
    for (low, high), count, sums, lacking in zip(pairwise(_EDGES), counts, weighted, unknown, strict=True):
        means = sums[[_PROBABILITY, _POSITIVE]] / sums[_LABELLED] if sums[_LABELLED] and not lacking else (None, None)
        if count:
            bins.append(
                CalibrationBin(low=low, high=high, decisions=round(count), probability=means[0], observed=means[1])
            )
    return bins

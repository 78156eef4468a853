"""What a set of actions costs and catches."""

import math
from dataclasses import dataclass

import numpy as np

from breakeven._base.arrays import Ints
from breakeven.evaluation.estimates import Estimate, mean_of, savings_of, share_of, shares_of
from breakeven.evaluation.sample import DecidedSample

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Performance:
    """`savings` is against the best constant action, and is null where that costs nothing or less.

    `confusion` is the share of all records, by action and then true class. `intervals` are at 95%.
    """

    cost_per_record: float
    savings: float | None
    saved_per_record: float
    best_constant_action: str
    precision: float | None
    recall: float | None
    false_positive_rate: float | None
    action_rates: dict[str, float]
    confusion: dict[str, dict[str, float]]
    intervals: dict[str, Interval]
    action_rate_intervals: dict[str, Interval]
    confusion_intervals: dict[str, dict[str, Interval]]


def flagging_estimates(decided: DecidedSample, actions: Ints) -> dict[str, Estimate | None]:
    flagged, is_positive = np.array(decided.chooser.rule.is_catch())[actions], decided.is_positive
    return {
        "precision": share_of(is_positive, decided.weights, flagged),
        "recall": share_of(flagged, decided.weights, is_positive),
        "false_positive_rate": share_of(flagged, decided.weights, ~is_positive),
    }


def performance_of(decided: DecidedSample, actions: Ints) -> Performance:
    """`actions` need not be the rule's own: they are costed as it would cost them."""
    rule, weights = decided.chooser.rule, decided.weights
    names, classes = rule.costs.actions, len(rule.classes)
    constant = int((decided.realised * weights).sum(axis=1).argmin())
    costs, baseline = decided.cost_of(actions), decided.realised[constant]
    cost, saved = mean_of(costs, weights), mean_of(baseline - costs, weights)
    others = {"savings": savings_of(costs, baseline, weights), **flagging_estimates(decided, actions)}
    estimates = {"cost_per_record": cost, "saved_per_record": saved, **others}
    rates = dict(zip(names, shares_of(actions, weights, len(names)), strict=True))
    cells = iter(shares_of(actions * classes + decided.labels, weights, len(names) * classes))
    table = {name: {label: next(cells) for label in rule.classes} for name in names}
    return Performance(
        cost_per_record=cost.value,
        saved_per_record=saved.value,
        best_constant_action=names[constant],
        **{name: each and each.value for name, each in others.items()},
        action_rates={name: each.value for name, each in rates.items()},
        confusion={name: {label: each.value for label, each in row.items()} for name, row in table.items()},
        intervals={name: each[1:] for name, each in estimates.items() if each},
        action_rate_intervals={name: each[1:] for name, each in rates.items()},
        confusion_intervals={name: {label: each[1:] for label, each in row.items()} for name, row in table.items()},
    )


def flagging_metrics(decided: DecidedSample, *, beta: float) -> dict[str, float | None]:
    """Flagged or not, against positive or not. A measure that would divide by zero is None."""
    flagged = np.array(decided.chooser.rule.is_catch())[decided.actions]
    tn, fn, fp, tp = np.bincount(2 * flagged + decided.is_positive, decided.weights, 4).tolist()
    recall, specificity, precision = tp / (tp + fn), tn / (tn + fp), _ratio(tp, tp + fp)
    chance = (tp + fp) * (tp + fn) + (tn + fn) * (tn + fp)
    return {
        "f_beta": (1 + beta**2) * tp / ((1 + beta**2) * tp + beta**2 * fn + fp),
        "g_mean_recall_specificity": math.sqrt(recall * specificity),
        "g_mean_recall_precision": None if precision is None else math.sqrt(recall * precision),
        "balanced_accuracy": (recall + specificity) / 2,
        "cohen_kappa": _ratio(tp + tn - chance, 1 - chance),
        "mcc": _ratio(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
        "accuracy": tp + tn,
        "accuracy_of_best_constant": max(tp + fn, tn + fp),
    }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None

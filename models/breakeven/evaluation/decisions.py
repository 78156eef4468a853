"""What a set of actions costs and catches on labelled rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from breakeven._base.arrays import Ints
from breakeven.errors import Notice, quote
from breakeven.evaluation.costing import CostEstimator
from breakeven.evaluation.estimates import (
    Estimate,
    Interval,
    estimate_precision,
    estimate_share,
    estimate_shares,
    estimate_shares_in_class,
)
from breakeven.evaluation.sample import DecidedSample

# Folds that run forward in time are earlier models than the one that will decide, whose own share of high scores is a
# little different. On simulated streams that adds this much to the error of an action's rate, below and above.
_RATE_WIDENING = (1.35, 1.35)
# It also learned from more rows, so its recall and precision tend to be better than theirs.
_SKILL_WIDENING = (1.0, 2.0)


@dataclass(frozen=True, kw_only=True)
class Performance:
    """What a set of actions costs and catches.

    `savings` is against the best constant action that the constraints allow, and null where that costs nothing or less.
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


def estimate_flagging_rates(decided: DecidedSample, actions: Ints) -> dict[str, Estimate | None]:
    """The precision, recall and false positive rate of `actions`. One that would divide by zero is None."""
    names = ("precision", "recall", "false_positive_rate")
    return {name: estimate_flagging_rate(decided, actions, name) for name in names}


def estimate_flagging_rate(decided: DecidedSample, actions: Ints, name: str) -> Estimate | None:
    """One of `estimate_flagging_rates`."""
    is_flagged = decided.is_flagged(actions)
    is_positive = decided.is_positive
    if name == "precision":
        rate = estimate_precision(is_positive, decided.weights, is_flagged, decided.clusters)
    else:
        among = is_positive if name == "recall" else ~is_positive
        rate = estimate_share(is_flagged, decided.weights, among, decided.clusters)
    widening = _RATE_WIDENING if name == "false_positive_rate" else _SKILL_WIDENING
    return None if rate is None else _allow_for_final_model(decided, rate, widening)


def estimate_action_rates(decided: DecidedSample, actions: Ints, count: int) -> list[Estimate]:
    """The share of records that get each of `count` actions, or kinds of action. `actions` has each row's."""
    rates = estimate_shares(actions, decided.weights, count, decided.clusters)
    return [_allow_for_final_model(decided, rate, _RATE_WIDENING) for rate in rates]


def find_best_constant_action(decided: DecidedSample) -> int:
    """The action that costs least if every row gets it, among those that the policy's constraints allow."""
    policy = decided.chooser.compiled_policy
    is_allowed = np.isin(policy.costs.actions, policy.baseline_actions or policy.costs.actions)
    return int(np.where(is_allowed, (decided.realised_costs * decided.weights).sum(axis=1), np.inf).argmin())


def find_flagging_warnings(decided: DecidedSample) -> list[Notice]:
    """Warns of a policy that flags none of the rows, or all of them."""
    is_flagged = decided.is_flagged(decided.actions)
    remedy = "Check the costs, the prior and any constraints. If they are right, the model is too weak to help here."
    if not is_flagged.any():
        return [Notice("flags_none", "The policy flags none of the labelled rows.", remedy=remedy)]
    if is_flagged.all():
        return [Notice("flags_all", "The policy flags all of the labelled rows.", remedy=remedy)]
    return []


def find_performance_warnings(decided: DecidedSample, performance: Performance) -> list[Notice]:
    """Warns of flagging none or all of the rows, of outdated segments, and of negative savings under constraints."""
    warnings = find_flagging_warnings(decided)
    segments = decided.chooser.compiled_policy.segments
    if segments is not None and not segments.is_sized_by_negatives:
        warnings.append(
            Notice(
                "segments_sized_by_rows",
                "An earlier release solved this revision, and took each segment's size from all its labelled rows. "
                "If those are a thinned sample, these figures are wrong, and constraints may not hold.",
                remedy="Save the policy with a new note, which solves it again.",
            )
        )
    if performance.saved_per_record < 0 and decided.chooser.prices.any():
        warnings.append(
            Notice(
                "negative_savings",
                f"Meeting the constraints costs more than {quote(performance.best_constant_action)} for every record "
                "would, so savings are negative.",
                remedy="Go by cost_per_record.",
                parts={"action": performance.best_constant_action},
            )
        )
    return warnings


def measure_performance(decided: DecidedSample, actions: Ints) -> Performance:
    """Measures `actions`, one for each row, under the costs of the policy that decided. They need not be its own."""
    action_names = decided.chooser.compiled_policy.costs.actions
    best_constant_action = find_best_constant_action(decided)
    baseline = np.full_like(actions, best_constant_action)

    estimator = CostEstimator(decided)
    cost = estimator.estimate_cost(actions)
    saved = estimator.estimate_extra_cost(baseline, actions)
    estimates = {
        "cost_per_record": cost,
        "saved_per_record": saved,
        "savings": estimator.estimate_savings(actions, baseline),
        **estimate_flagging_rates(decided, actions),
    }
    values = _collect_values(estimates)
    action_rates = dict(zip(action_names, estimate_action_rates(decided, actions, len(action_names)), strict=True))
    confusion = _estimate_confusion(decided, actions)
    return Performance(
        cost_per_record=cost.value,
        savings=values.get("savings"),
        saved_per_record=saved.value,
        best_constant_action=action_names[best_constant_action],
        precision=values.get("precision"),
        recall=values.get("recall"),
        false_positive_rate=values.get("false_positive_rate"),
        action_rates=_collect_values(action_rates),
        confusion={action: _collect_values(by_class) for action, by_class in confusion.items()},
        intervals=_collect_intervals(estimates),
        action_rate_intervals=_collect_intervals(action_rates),
        confusion_intervals={action: _collect_intervals(by_class) for action, by_class in confusion.items()},
    )


def compute_flagging_metrics(decided: DecidedSample, *, beta: float) -> dict[str, float | None]:
    """The usual metrics of a binary classifier, taking flagged rows for predicted positives.

    `beta` is that of F-beta. A metric that would divide by zero is None.
    """
    # The two masks, as the bits of a number, give each row its cell of the confusion matrix. The cells add up to 1.
    cells = 2 * decided.is_flagged(decided.actions) + decided.is_positive
    tn, fn, fp, tp = np.bincount(cells, decided.weights, 4).tolist()
    recall = tp / (tp + fn)
    specificity = tn / (tn + fp)
    precision = _divide(tp, tp + fp)
    chance_agreement = (tp + fp) * (tp + fn) + (tn + fn) * (tn + fp)
    return {
        "f_beta": (1 + beta**2) * tp / ((1 + beta**2) * tp + beta**2 * fn + fp),
        "g_mean_recall_specificity": math.sqrt(recall * specificity),
        "g_mean_recall_precision": None if precision is None else math.sqrt(recall * precision),
        "balanced_accuracy": (recall + specificity) / 2,
        "cohen_kappa": _divide(tp + tn - chance_agreement, 1 - chance_agreement),
        "mcc": _divide(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
        "accuracy": tp + tn,
        "accuracy_of_best_constant": max(tp + fn, tn + fp),
    }


def _estimate_confusion(decided: DecidedSample, actions: Ints) -> dict[str, dict[str, Estimate]]:
    """The share of all rows, by action and then by true class."""
    action_names = decided.chooser.compiled_policy.costs.actions
    classes = decided.chooser.compiled_policy.classes
    confusion: dict[str, dict[str, Estimate]] = {action: {} for action in action_names}
    for label, class_name in enumerate(classes):
        in_class = decided.labels == label
        shares = estimate_shares_in_class(actions, decided.weights, len(action_names), in_class, decided.clusters)
        for action, share in zip(action_names, shares, strict=True):
            confusion[action][class_name] = _allow_for_final_model(decided, share, _RATE_WIDENING)
    return confusion


def _allow_for_final_model(decided: DecidedSample, rate: Estimate, widening: tuple[float, float]) -> Estimate:
    if not decided.has_earlier_models_scores:
        return rate
    below, above = widening
    return Estimate(rate.value, max(rate.widen(below).low, 0.0), min(rate.widen(above).high, 1.0))


def _collect_values(estimates: Mapping[str, Estimate | None]) -> dict[str, float]:
    return {name: estimate.value for name, estimate in estimates.items() if estimate is not None}


def _collect_intervals(estimates: Mapping[str, Estimate | None]) -> dict[str, Interval]:
    return {name: estimate.interval for name, estimate in estimates.items() if estimate is not None}


def _divide(numerator: float, denominator: float) -> float | None:
    if denominator == 0:
        return None
    return numerator / denominator

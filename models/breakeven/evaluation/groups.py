"""The figures of an evaluation or a comparison, for each group of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from breakeven._base.arrays import Ints
from breakeven.evaluation.costing import CostEstimator
from breakeven.evaluation.decisions import (
    Performance,
    compute_flagging_metrics,
    estimate_action_rates,
    measure_performance,
)
from breakeven.evaluation.estimates import Interval
from breakeven.evaluation.grouping import Grouping
from breakeven.evaluation.hull import compute_h_measure
from breakeven.evaluation.metrics import Ranking, compute_probability_metrics
from breakeven.evaluation.sample import DecidedSample, Sample

# These are all that rows of one class leave defined, besides the accuracy.
_PROBABILITY_LOSSES = ("log_loss", "brier")


@dataclass(frozen=True, kw_only=True)
class GroupEvaluation:
    """The figures of the rows with one value, or of one period. `group` is null for those that have none.

    `observed_prior` is the rate in these rows, and `prior` the rate once all rows are weighted to a stated prior.
    `mean_probability` is what the policy expected in place of `prior`. `share` is the group's part of all the weight.
    """

    group: str | None
    rows: int
    share: float
    observed_prior: float
    prior: float
    mean_probability: float
    performance: Performance
    metrics: dict[str, float | None]


@dataclass(frozen=True, kw_only=True)
class GroupComparison(GroupEvaluation):
    """`performance` and `metrics` are the proposed policy's. `intervals` are paired."""

    current: Performance
    changed_share: float
    cost_change_per_record: float
    intervals: dict[str, Interval]


def compute_metrics(decided: DecidedSample, *, beta: float) -> dict[str, float | None]:
    """The metrics of rows that have positives and others. `beta` is that of F-beta."""
    ranking = Ranking.from_scores(decided.positive_probabilities, decided.is_positive, decided.weights)
    return {
        **compute_probability_metrics(decided.probabilities.T, decided.labels, decided.weights),
        "h_measure": compute_h_measure(ranking),
        **compute_flagging_metrics(decided, beta=beta),
    }


def estimate_change(decided: DecidedSample, current_actions: Ints) -> tuple[float, float, dict[str, Interval]]:
    """The share of rows whose action is not the current one, the change in a row's cost, and their intervals."""
    is_changed = current_actions != decided.actions
    _, changed_share = estimate_action_rates(decided, is_changed.astype(np.int64), 2)
    cost_change = CostEstimator(decided).estimate_extra_cost(decided.actions, current_actions)
    intervals = {"changed_share": changed_share.interval, "cost_change_per_record": cost_change.interval}
    return changed_share.value, cost_change.value, intervals


def evaluate_groups(
    sample: Sample, decided: DecidedSample, grouping: Grouping, *, beta: float
) -> list[GroupEvaluation]:
    """Measures each group that has a row. `grouping` is of the rows of `sample`."""
    return [evaluation for evaluation, _, _ in _evaluate_each(sample, decided, grouping, beta=beta)]


def compare_groups(
    sample: Sample, decided: DecidedSample, current_actions: Ints, grouping: Grouping
) -> list[GroupComparison]:
    """Compares the decided actions with the current ones, in each group that has a row."""
    comparisons = []
    for evaluation, group, indices in _evaluate_each(sample, decided, grouping, beta=1.0):
        changed_share, cost_change, intervals = estimate_change(group, current_actions[indices])
        comparisons.append(
            GroupComparison(
                **vars(evaluation),
                current=measure_performance(group, current_actions[indices]),
                changed_share=changed_share,
                cost_change_per_record=cost_change,
                intervals=intervals,
            )
        )
    return comparisons


def _evaluate_each(
    sample: Sample, decided: DecidedSample, grouping: Grouping, *, beta: float
) -> Iterator[tuple[GroupEvaluation, DecidedSample, Ints]]:
    """Each group's figures, its rows, and their indices in `decided`.

    A group keeps the weights that it has among all rows. Weighting each to the prior would erase how they differ.
    """
    observed_weights = sample.weights[decided.is_kept]
    group_of_row = grouping.indices[decided.is_kept]
    order = np.argsort(group_of_row, kind="stable")
    ends = np.cumsum(np.bincount(group_of_row, minlength=len(grouping.names)))
    metric_names = list(compute_metrics(decided, beta=beta))
    for name, indices in zip(grouping.names, np.split(order, ends[:-1]), strict=True):
        if len(indices) == 0:
            continue
        group = decided.take(indices)
        if 0 < group.is_positive.sum() < len(indices):
            metrics = compute_metrics(group, beta=beta)
        else:
            metrics = dict.fromkeys(metric_names) | _compute_one_class_metrics(group)
        evaluation = GroupEvaluation(
            group=name,
            rows=len(indices),
            share=float(decided.weights[indices].sum()),
            observed_prior=float(np.average(group.is_positive, weights=observed_weights[indices])),
            prior=float(np.average(group.is_positive, weights=group.weights)),
            mean_probability=float(group.weights @ group.positive_probabilities),
            performance=measure_performance(group, group.actions),
            metrics=metrics,
        )
        yield evaluation, group, indices


def _compute_one_class_metrics(decided: DecidedSample) -> dict[str, float | None]:
    with np.errstate(invalid="ignore", divide="ignore"):  # of the rankings, which are not used
        metrics = compute_probability_metrics(decided.probabilities.T, decided.labels, decided.weights)
    is_right = decided.is_flagged(decided.actions) == decided.is_positive
    return {
        **{name: metrics[name] for name in _PROBABILITY_LOSSES},
        "accuracy": float(np.average(is_right, weights=decided.weights)),
        "accuracy_of_best_constant": 1.0,
    }

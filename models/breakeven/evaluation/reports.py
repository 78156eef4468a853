"""The full evaluation of one policy on labelled rows, and the comparison of two."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from breakeven.decision.choice import ACTION, EXPECTED_COST
from breakeven.decision.chooser import Chooser
from breakeven.errors import InvalidInput, Notice, clip, pointer, quote, suggestion, warning_fields
from breakeven.evaluation.charts import Charts, build_charts
from breakeven.evaluation.curves import Curve, build_curves
from breakeven.evaluation.decisions import Performance, find_performance_warnings, measure_performance
from breakeven.evaluation.estimates import Interval
from breakeven.evaluation.grouping import Grouping
from breakeven.evaluation.groups import (
    GroupComparison,
    GroupEvaluation,
    compare_groups,
    compute_metrics,
    estimate_change,
    evaluate_groups,
)
from breakeven.evaluation.hull import choose_h_measure_beta
from breakeven.evaluation.metrics import Ranking
from breakeven.evaluation.sample import DecidedSample, Sample


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The cost, metrics and curves of a policy on labelled rows.

    `observed_prior` is the positive share of the rows, and `prior` the share that they were costed at. `beta` is that
    of F-beta. `h_measure_beta` has the two shapes of the H measure's Beta distribution.
    """

    rows: int
    prior: float
    observed_prior: float
    performance: Performance
    metrics: dict[str, float | None]
    beta: float
    h_measure_beta: tuple[float, float]
    curves: dict[str, Curve]
    groups: list[GroupEvaluation] | None = None
    warnings: list[str]
    warning_details: list[Notice]


@dataclass(frozen=True, kw_only=True)
class PolicyComparison:
    """Two policies' actions on the same rows, both under the proposed costs and prior. `intervals` are paired."""

    rows: int
    prior: float
    observed_prior: float
    current: Performance
    proposed: Performance
    changed_share: float
    cost_change_per_record: float
    intervals: dict[str, Interval]
    charts: Charts | None = None
    groups: list[GroupComparison] | None = None
    warnings: list[str]
    warning_details: list[Notice]


class ScoredPolicy(NamedTuple):
    """One side of a comparison: rows as a policy's model scored them, and that policy's chooser."""

    sample: Sample
    chooser: Chooser


def evaluate(sample: Sample, chooser: Chooser, *, beta: float = 1.0, grouping: Grouping | None = None) -> Evaluation:
    """Decides the sample's rows and measures the result. `beta` is that of F-beta."""
    decided = DecidedSample.from_sample(sample, chooser)
    ranking = Ranking.from_scores(decided.positive_probabilities, decided.is_positive, decided.weights)
    prior = float(ranking.positives[-1])
    performance = measure_performance(decided, decided.actions)
    return Evaluation(
        rows=len(decided.labels),
        prior=prior,
        observed_prior=sample.take(decided.is_kept).observed_prior,
        performance=performance,
        metrics=compute_metrics(decided, beta=beta),
        beta=beta,
        h_measure_beta=choose_h_measure_beta(prior),
        curves=build_curves(decided, ranking),
        groups=None if grouping is None else evaluate_groups(sample, decided, grouping, beta=beta),
        **warning_fields(decided.warnings + find_performance_warnings(decided, performance)),
    )


def compare(
    current: ScoredPolicy,
    proposed: ScoredPolicy,
    *,
    renamed: Mapping[str, str],
    with_charts: bool = False,
    grouping: Grouping | None = None,
) -> PolicyComparison:
    """Costs the current and the proposed policy's actions, on the rows that have a cost under both.

    The two samples must be the same rows. `renamed` says which proposed action a current one is costed as.
    """
    current_decisions = current.chooser.choose(current.sample.logits, current.sample.read_field_values(current.chooser))
    has_current_cost = ~np.isnan(current_decisions[EXPECTED_COST])
    decided = DecidedSample.from_sample(proposed.sample, proposed.chooser, among=has_current_cost)
    counterparts, action_warnings = _match_actions(
        current.chooser.compiled_policy.costs.actions, proposed.chooser.compiled_policy.costs.actions, renamed
    )
    current_actions = np.array(counterparts)[current_decisions[ACTION, decided.is_kept].astype(np.int64)]

    changed_share, cost_change, intervals = estimate_change(decided, current_actions)
    performance = measure_performance(decided, decided.actions)
    charts = None
    if with_charts:
        same_scores = np.array_equal(current.sample.logits, proposed.sample.logits)
        charts = build_charts(decided, current.chooser, current_actions, same_scores=same_scores)
    performance_warnings = find_performance_warnings(decided, performance)
    return PolicyComparison(
        rows=len(current_actions),
        prior=float(decided.weights @ decided.is_positive),
        observed_prior=proposed.sample.take(decided.is_kept).observed_prior,
        current=measure_performance(decided, current_actions),
        proposed=performance,
        changed_share=changed_share,
        cost_change_per_record=cost_change,
        intervals=intervals,
        charts=charts,
        groups=None if grouping is None else compare_groups(proposed.sample, decided, current_actions, grouping),
        **warning_fields([*current.sample.warnings, *decided.warnings, *action_warnings, *performance_warnings]),
    )


def _match_actions(
    current_actions: tuple[str, ...], proposed_actions: tuple[str, ...], renamed: Mapping[str, str]
) -> tuple[list[int], list[Notice]]:
    """The index of the proposed action that each current one is costed as, and a warning for each guess.

    An action that is neither kept nor renamed is taken for the first proposed action if it was the first, and
    otherwise for the last.
    """
    for old_name, new_name in renamed.items():
        at = pointer("current_actions_as", old_name)
        _check_action_on_side(old_name, current_actions, at=at)
        _check_action_on_side(new_name, proposed_actions, at=at)
    indices = []
    warnings = []
    for action in current_actions:
        counterpart = renamed.get(action, action)
        if counterpart not in proposed_actions:
            counterpart = proposed_actions[0] if action == current_actions[0] else proposed_actions[-1]
            warnings.append(
                Notice(
                    "action_matched",
                    f"Today's {quote(action)} was costed as {quote(counterpart)}.",
                    remedy="Say otherwise in current_actions_as.",
                    parts={"action": action, "costed_as": counterpart},
                )
            )
        indices.append(proposed_actions.index(counterpart))
    return indices, warnings


def _check_action_on_side(action: str, actions: tuple[str, ...], *, at: str) -> None:
    if action not in actions:
        raise InvalidInput(
            "unknown_action",
            f"{quote(action)} is not an action on that side.",
            remedy=suggestion(action, actions),
            parts={"action": clip(action)},
            at=at,
        )

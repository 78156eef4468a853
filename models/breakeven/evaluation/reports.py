"""A rule on labelled rows: in full, and beside another rule."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from breakeven.decision.choice import ACTION, EXPECTED_COST
from breakeven.decision.chooser import Chooser
from breakeven.errors import InvalidInput, pointer, quote, suggestion
from breakeven.evaluation.charts import Charts, charts_of
from breakeven.evaluation.curves import Curve, curves_of
from breakeven.evaluation.decisions import Interval, Performance, flagging_metrics, performance_of
from breakeven.evaluation.estimates import mean_of, shares_of
from breakeven.evaluation.hull import h_measure, h_measure_beta
from breakeven.evaluation.metrics import Ranking, probability_metrics
from breakeven.evaluation.sample import DecidedSample, Sample


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """`prior` is the positive share that the rows were weighted to. `h_measure_beta` has the two shapes."""

    rows: int
    prior: float
    performance: Performance
    metrics: dict[str, float | None]
    beta: float
    h_measure_beta: tuple[float, float]
    curves: dict[str, Curve]
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class PolicyComparison:
    """Both sets of actions on the same rows, under the proposed costs and prior. `intervals` are paired."""

    rows: int
    current: Performance
    proposed: Performance
    changed_share: float
    cost_change_per_record: float
    intervals: dict[str, Interval]
    charts: Charts | None = None
    warnings: list[str]


def evaluate(sample: Sample, chooser: Chooser, *, beta: float = 1.0) -> Evaluation:
    decided = DecidedSample.of(sample, chooser)
    ranking = Ranking.of(decided.probabilities[-1], decided.is_positive, decided.weights)
    prior = float(ranking.positives[-1])
    performance = performance_of(decided, decided.actions)
    return Evaluation(
        rows=len(decided.labels),
        prior=prior,
        performance=performance,
        metrics={
            **probability_metrics(decided.probabilities.T, decided.labels, decided.weights),
            "h_measure": h_measure(ranking),
            **flagging_metrics(decided, beta=beta),
        },
        beta=beta,
        h_measure_beta=h_measure_beta(prior),
        curves=curves_of(decided, ranking),
        warnings=decided.warnings + _baseline_warnings(chooser, performance),
    )


def compare(
    current: tuple[Sample, Chooser],
    proposed: tuple[Sample, Chooser],
    *,
    renamed: Mapping[str, str],
    with_charts: bool = False,
) -> PolicyComparison:
    """The two samples are the same rows. `renamed` says which proposed action a current one is costed as."""
    sample, chooser = current
    today = chooser.choose(sample.logits, sample.fields(chooser))
    decided = DecidedSample.of(*proposed, among=~np.isnan(today[EXPECTED_COST]))
    places, warnings = _matched(chooser.rule.costs.actions, decided.chooser.rule.costs.actions, renamed)
    actions = np.array(places)[today[ACTION, decided.kept].astype(np.int64)]
    changed = shares_of((actions != decided.actions).astype(np.int64), decided.weights, 2)[1]
    change = mean_of(decided.cost_of(decided.actions) - decided.cost_of(actions), decided.weights)
    performance = performance_of(decided, decided.actions)
    charts = None
    if with_charts:
        flagged = float(decided.weights @ np.array(decided.chooser.rule.is_catch())[actions])
        charts = charts_of(decided, chooser, flagged, same_scores=np.array_equal(sample.logits, proposed[0].logits))
    return PolicyComparison(
        charts=charts,
        rows=len(actions),
        current=performance_of(decided, actions),
        proposed=performance,
        changed_share=changed.value,
        cost_change_per_record=change.value,
        intervals={"changed_share": changed[1:], "cost_change_per_record": change[1:]},
        warnings=[*sample.warnings, *decided.warnings, *warnings, *_baseline_warnings(decided.chooser, performance)],
    )


def _baseline_warnings(chooser: Chooser, performance: Performance) -> list[str]:
    if performance.saved_per_record >= 0 or not chooser.prices.any():
        return []
    return [
        f"Savings are against {quote(performance.best_constant_action)} for every record, whatever the constraints "
        "allow. They are negative because the constraints cost more than that; go by cost_per_record."
    ]


def _matched(
    current: tuple[str, ...], proposed: tuple[str, ...], renamed: Mapping[str, str]
) -> tuple[list[int], list[str]]:
    for old, new in renamed.items():
        for name, known in ((old, current), (new, proposed)):
            if name not in known:
                detail = f"{quote(name)} is not an action on that side. {suggestion(name, known)}"
                raise InvalidInput("unknown_action", detail, at=pointer("current_actions_as", old))
    places, warnings = [], []
    for action in current:
        if (name := renamed.get(action, action)) not in proposed:
            name = proposed[0 if action == current[0] else -1]
            warnings.append(
                f"Today's {quote(action)} was costed as {quote(name)}. Say otherwise in current_actions_as."
            )
        places.append(proposed.index(name))
    return places, warnings

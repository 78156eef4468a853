"""What each strategy's out-of-fold scores of the same rows would save, and whether the gaps between them are real."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from breakeven._base.arrays import Floats, Ints
from breakeven.errors import InvalidInput, pointer, suggestion
from breakeven.evaluation.decisions import estimate_flagging_rates, find_best_constant_action
from breakeven.evaluation.estimates import Estimate, estimate_mean, estimate_savings
from breakeven.evaluation.metrics import compute_probability_metrics
from breakeven.evaluation.sample import DecidedSample, Sample
from breakeven.policy.solve import check_action, solve
from breakeven.policy.spec import PolicySpec
from breakeven.studies.comparison.shapes import CostStanding, Measures
from breakeven.studies.scored_rows import ScoredRows
from breakeven.training.labels import Labels

# The chance in each tail of a 95% interval.
_TAIL = 0.025
# A gap no larger than this is rounding error.
_ZERO_GAP = 1e-12


class ScoredRowsValidationData(ScoredRows):
    """Scored rows on which a comparison checks its policy, and then decides by it."""

    def decide(self, spec: PolicySpec) -> tuple[DecidedSample, Sample]:
        """Solves the policy on these rows. Returns its decisions, and the rows decided, which are those with costs."""
        chooser = solve(spec, self).chooser
        sample = self.sample([field.name for field in chooser.compiled_policy.fields])
        decided = DecidedSample.from_sample(sample, chooser)
        return decided, sample.take(decided.is_kept)

    def check_policy(self, spec: PolicySpec) -> DecidedSample:
        """Refuses a policy that no scores could serve. Whether a constraint can be met is left open."""
        try:
            decided, _ = self.decide(replace(spec, constraints=None))
        except InvalidInput as error:
            remedy = error.remedy
            if error.parts.get("is_unknown"):  # a policy could declare the field, and a comparison cannot
                remedy = suggestion(error.parts["column"], self.column_names)
            at = error.faults[0].pointer
            raise InvalidInput(error.code, error.cause, remedy=remedy, parts=error.parts, at=at) from None
        if spec.constraints is not None:
            actions = decided.chooser.compiled_policy.costs.actions
            for action in spec.constraints.get("max_rate", ()):
                check_action(action, actions, at=pointer("constraints", "max_rate", action))
        return decided


def build_unscored_sample(labels: Labels) -> Sample:
    """The labelled rows with logits of 0, on which a policy can be checked before anything is fitted."""
    return Sample(labels.rows, labels.codes, labels.weights, np.zeros((len(labels.rows), len(labels.classes))))


@dataclass(frozen=True)
class StrategyCosts:
    """One strategy's weighted costs, totalled by group because a group's rows are not independent.

    `uncorrected_costs` are those of its raw score, and `baseline_costs` those of the best constant action.
    """

    weights: Floats
    costs: Floats
    uncorrected_costs: Floats
    baseline_costs: Floats
    measures: Measures

    def savings(self, costs: Floats) -> Estimate | None:
        """The share of the baseline's cost that these costs save; None if the baseline costs 0 or less."""
        return estimate_savings(costs, self.baseline_costs, np.ones(len(costs)))

    def per_record(self, costs: Floats) -> Estimate:
        return estimate_mean(costs / self.weights, self.weights)


def measure_costs(
    validation_data: ScoredRowsValidationData, spec: PolicySpec, uncorrected_logits: Floats, groups: Ints
) -> StrategyCosts:
    """Costs the policy's decisions, and those of someone who acts as if the highest uncorrected logit were right."""
    decided, sample = validation_data.decide(spec)
    chooser = decided.chooser
    weights = decided.weights
    row_count = len(weights)
    cost_matrices = np.broadcast_to(
        chooser.costs_of(sample.read_field_values(chooser)), (row_count, *chooser.prices.shape)
    )
    predicted_classes = uncorrected_logits[decided.is_kept].argmax(axis=1)
    uncorrected_actions = cost_matrices[np.arange(row_count), :, predicted_classes].argmin(axis=1)
    best_constant_action = find_best_constant_action(decided)
    _, group_of_row = np.unique(groups[decided.is_kept], return_inverse=True)

    def total_by_group(values: Floats | float) -> Floats:
        return np.asarray(np.bincount(group_of_row, weights * values), np.float64)

    metrics = compute_probability_metrics(decided.probabilities.T, decided.labels, weights)
    flagging = estimate_flagging_rates(decided, decided.actions)
    return StrategyCosts(
        weights=total_by_group(1.0),
        costs=total_by_group(decided.cost_of(decided.actions)),
        uncorrected_costs=total_by_group(decided.cost_of(uncorrected_actions)),
        baseline_costs=total_by_group(decided.realised_costs[best_constant_action]),
        measures=Measures(
            auc=metrics["auc"],
            average_precision=metrics["average_precision"],
            log_loss=metrics["log_loss"],
            precision=_value_or_none(flagging["precision"]),
            recall=_value_or_none(flagging["recall"]),
        ),
    )


def rank_strategies(costs_by_name: Mapping[str, StrategyCosts]) -> list[CostStanding]:
    """Orders the strategies from the cheapest on. A tie goes to the one named first.

    Of many equal strategies one is bound to lead. So a gap's interval is widened to hold at 95% for all pairs
    together (Bonferroni), and a strategy is `within_noise` of the leader unless that interval is above 0.
    """
    names = sorted(costs_by_name, key=lambda name: costs_by_name[name].costs.sum())
    leader = costs_by_name[names[0]]
    pair_count = max(math.comb(len(names), 2), 1)
    widening = float(ndtri(_TAIL / pair_count) / ndtri(_TAIL))
    return [_compare_with_leader(name, costs_by_name[name], leader, widening) for name in names]


def _compare_with_leader(name: str, strategy: StrategyCosts, leader: StrategyCosts, widening: float) -> CostStanding:
    extra_cost = _widen(strategy.per_record(strategy.costs - leader.costs), widening)
    # The savings of these costs are the leader's savings less this strategy's, paired group by group.
    gap = strategy.savings(strategy.baseline_costs - strategy.costs + leader.costs)
    if gap is None:
        lowest_gap = extra_cost.low
    else:
        gap = _widen(gap, widening)
        lowest_gap = gap.low
    savings = strategy.savings(strategy.costs)
    return {
        "strategy": name,
        "savings": _value_or_none(savings),
        "low": None if savings is None else savings.low,
        "high": None if savings is None else savings.high,
        "cost_per_record": strategy.per_record(strategy.costs).value,
        "gap": None if gap is None else gap._asdict(),
        "extra_cost_per_record": extra_cost._asdict(),
        "within_noise": lowest_gap <= _ZERO_GAP,
        "uncorrected_savings": _value_or_none(strategy.savings(strategy.uncorrected_costs)),
        "uncorrected_cost_per_record": strategy.per_record(strategy.uncorrected_costs).value,
        **strategy.measures,
    }


def _widen(estimate: Estimate, factor: float) -> Estimate:
    half_width = factor * (estimate.high - estimate.value)
    return Estimate(estimate.value, estimate.value - half_width, estimate.value + half_width)


def _value_or_none(estimate: Estimate | None) -> float | None:
    return None if estimate is None else estimate.value

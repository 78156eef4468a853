"""What each strategy's out-of-fold scores of the same rows would save, and whether the gaps between them are real."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from breakeven._base.arrays import Floats
from breakeven.errors import InvalidInput, pointer, suggestion
from breakeven.evaluation.clusters import INDEPENDENT, Clusters
from breakeven.evaluation.costing import CostEstimator
from breakeven.evaluation.decisions import estimate_flagging_rates, find_best_constant_action
from breakeven.evaluation.estimates import Estimate, Interval, estimate_mean, estimate_savings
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
    """What each row costs under one strategy. `weights` add up to 1.

    `uncorrected_costs` are those of its raw score, and `baseline_costs` those of the best constant action.
    `unseen` is how far one more row could move what the strategy saves a record: down, and up.
    """

    weights: Floats
    costs: Floats
    uncorrected_costs: Floats
    baseline_costs: Floats
    measures: Measures
    clusters: Clusters = INDEPENDENT
    unseen: Interval = (0.0, 0.0)

    def savings(self, costs: Floats, unseen: Interval = (0.0, 0.0)) -> Estimate | None:
        """The share of the baseline's cost that these costs save; None if the baseline costs 0 or less."""
        return estimate_savings(costs, self.baseline_costs, self.weights, self.clusters, unseen=unseen)

    def per_record(self, costs: Floats, unseen: Interval = (0.0, 0.0)) -> Estimate:
        return estimate_mean(costs, self.weights, self.clusters, unseen=unseen)


def measure_costs(
    validation_data: ScoredRowsValidationData, spec: PolicySpec, uncorrected_logits: Floats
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
    baseline = np.full(row_count, find_best_constant_action(decided))

    metrics = compute_probability_metrics(decided.probabilities.T, decided.labels, weights)
    flagging = estimate_flagging_rates(decided, decided.actions)
    return StrategyCosts(
        weights=weights,
        costs=decided.cost_of(decided.actions),
        uncorrected_costs=decided.cost_of(uncorrected_actions),
        baseline_costs=decided.cost_of(baseline),
        measures=Measures(
            auc=metrics["auc"],
            average_precision=metrics["average_precision"],
            log_loss=metrics["log_loss"],
            precision=_value_or_none(flagging["precision"]),
            recall=_value_or_none(flagging["recall"]),
        ),
        clusters=decided.clusters,
        unseen=CostEstimator(decided).bound_unseen(baseline, decided.actions),
    )


def rank_strategies(costs_by_name: Mapping[str, StrategyCosts]) -> list[CostStanding]:
    """Orders the strategies from the cheapest on. A tie goes to the one named first.

    Of many equal strategies one is bound to lead. So a gap's interval is widened to hold at 95% for all pairs
    together (Bonferroni), and a strategy is `within_noise` of the leader unless that interval is above 0.
    """
    names = sorted(costs_by_name, key=lambda name: costs_by_name[name].weights @ costs_by_name[name].costs)
    leader = costs_by_name[names[0]]
    pair_count = max(math.comb(len(names), 2), 1)
    widening = float(ndtri(_TAIL / pair_count) / ndtri(_TAIL))
    return [_compare_with_leader(name, costs_by_name[name], leader, widening) for name in names]


def _compare_with_leader(name: str, strategy: StrategyCosts, leader: StrategyCosts, widening: float) -> CostStanding:
    reach = 0.0
    if strategy is not leader:  # An unseen row may go to either's favour.
        reach = float(np.abs([strategy.unseen, leader.unseen]).max())
    extra_cost = strategy.per_record(strategy.costs - leader.costs, (-reach, reach)).widen(widening)
    # The savings of these costs are the leader's savings less this strategy's, paired row by row.
    gap = strategy.savings(strategy.baseline_costs - strategy.costs + leader.costs, (-reach, reach))
    if gap is None:
        lowest_gap = extra_cost.low
    else:
        gap = gap.widen(widening)
        lowest_gap = gap.low
    savings = strategy.savings(strategy.costs, strategy.unseen)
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


def _value_or_none(estimate: Estimate | None) -> float | None:
    return None if estimate is None else estimate.value

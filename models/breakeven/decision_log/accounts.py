"""What past decisions cost, as far as their outcomes show, and where they show nothing.

The figures come from the sums of `totals.py`, weighted as in `weights.py`.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision_log.cost_estimates import CostEstimate, Stratum
from breakeven.decision_log.totals import (
    AS_PLANNED,
    EXPLORED,
    PROBABILITY_BINS,
    PROBABILITY_EDGES,
    BinnedTotals,
    Design,
    Totals,
    TotalsByDesign,
    action_totals,
    arm_totals,
    grand_totals,
)
from breakeven.decision_log.weights import MIN_EXPLORED_OUTCOMES, explain_unidentified, is_unidentified, outcome_weights

_UNIDENTIFIED_COST = CostEstimate(total=math.nan)


@dataclass(frozen=True, kw_only=True)
class CalibrationBin:
    """The mean predicted probability and the observed share of positives, in one bin of probability.

    `probability` and `observed` are null where some of the bin's outcomes are unknown.
    """

    low: float
    high: float
    decisions: int
    probability: float | None
    observed: float | None


@dataclass(frozen=True, kw_only=True)
class ActionAccount:
    """The counts and the costs per decision of the decisions for which one action was planned."""

    decisions: int
    with_outcome: int
    expected_cost: float
    realised_cost: float | None


@dataclass(frozen=True, kw_only=True)
class Account:
    """What a set of decisions was expected to cost, and what their outcomes show that they did cost.

    Costs are per decision. A null figure cannot be identified, and `unidentified` says why.
    `realised_cost_interval` is at 95%, for the mean cost of traffic like this.
    `realised_cost_bounds` hold whatever the unknown outcomes are.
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


@dataclass
class _ActionSums:
    """The sums of one planned action, over every design that has an action of that name."""

    decisions: float = 0.0
    with_outcome: float = 0.0
    expected_cost: float = 0.0
    realised_cost: CostEstimate = field(default_factory=CostEstimate)


class _BinSums(NamedTuple):
    """The sums of each bin of probability. In the weighted ones, decisions with an outcome stand for all."""

    decisions: Floats
    unidentified_decisions: Floats
    weighted_decisions: Floats
    weighted_probability: Floats
    weighted_positives: Floats


def build_account(totals_by_design: TotalsByDesign, *, design_effect: float = 1.0) -> Account:
    """Works out the account of the decisions in these totals, of which there must be at least one.

    `design_effect` is as in `batch_means.py`.
    """
    totals = grand_totals(totals_by_design)
    weights_by_design = outcome_weights(totals_by_design)
    sums_by_action = _sum_by_action(totals_by_design, weights_by_design)
    bin_sums = _sum_by_bin(totals_by_design, weights_by_design)

    realised_cost = sum((sums.realised_cost for sums in sums_by_action.values()), start=CostEstimate())
    lowest_cost = -math.inf if totals.may_gain else 0.0
    realised_prior = None
    if not bin_sums.unidentified_decisions.any():
        realised_prior = float(bin_sums.weighted_positives.sum()) / totals.decisions
    return Account(
        decisions=round(totals.decisions),
        share_with_outcome=totals.with_outcome / totals.decisions,
        expected_cost=totals.expected_cost / totals.decisions,
        realised_cost=realised_cost.mean(totals.decisions),
        realised_cost_interval=realised_cost.interval_of_mean(
            totals.decisions, lowest=lowest_cost, design_effect=design_effect
        ),
        realised_cost_bounds=(totals.min_cost / totals.decisions, totals.max_cost / totals.decisions),
        realised_prior=realised_prior,
        by_action={name: _build_action_account(sums) for name, sums in sums_by_action.items() if sums.decisions > 0},
        calibration=_build_calibration(bin_sums),
        unidentified=explain_unidentified(totals_by_design),
    )


def _sum_by_action(totals_by_design: TotalsByDesign, weights_by_design: dict[Design, Floats]) -> dict[str, _ActionSums]:
    sums_by_action: dict[str, _ActionSums] = {}
    for design, binned in totals_by_design.items():
        for action, name in enumerate(design.actions):
            group = action_totals(binned, action)
            sums = sums_by_action.setdefault(name, _ActionSums())
            sums.decisions += group.decisions
            sums.with_outcome += group.with_outcome
            sums.expected_cost += group.expected_cost
            sums.realised_cost += _estimate_realised_cost(binned, weights_by_design[design], action)
    return sums_by_action


def _estimate_realised_cost(binned: BinnedTotals, weights: Floats, action: int) -> CostEstimate:
    """Estimates the total cost of the decisions of one design for which `action` was planned."""
    group = action_totals(binned, action)
    if group.decisions == 0:
        return CostEstimate()

    if is_unidentified(weights)[action]:
        if group.min_cost != group.max_cost:
            return _UNIDENTIFIED_COST
        # A cost that is the same for every class needs no outcome: it is the expected one.
        known = Stratum(
            population=group.decisions,
            sample_size=group.decisions,
            sum_of_costs=group.min_cost,
            sum_of_squares=group.expected_cost_squared,
            expected=group,
        )
        return CostEstimate.of([known])

    if weights[action, AS_PLANNED] > 0:  # nearly all of the group has outcomes
        return _estimate_from_own_outcomes(group)
    explored = arm_totals(binned, action, EXPLORED)
    as_planned = arm_totals(binned, action, AS_PLANNED)
    from_explored = _estimate_from_explored(as_planned, explored, weight=float(weights[action, EXPLORED]))
    return from_explored + _estimate_from_own_outcomes(explored)


def _estimate_from_own_outcomes(totals: Totals[float]) -> CostEstimate:
    """The cost of decisions nearly all of which have an outcome. The others need not be like them."""
    stratum = Stratum(
        population=totals.decisions,
        sample_size=totals.with_outcome,
        sum_of_costs=totals.realised_cost,
        sum_of_squares=totals.realised_cost_squared,
        expected=totals,
    )
    estimate = CostEstimate.of([stratum])
    return replace(
        estimate,
        missing_below=max(estimate.total - totals.min_cost, 0),
        missing_above=max(totals.max_cost - estimate.total, 0),
    )


def _estimate_from_explored(as_planned: Totals[float], explored: Totals[float], *, weight: float) -> CostEstimate:
    """The cost of the decisions that took the planned action, from what it would have cost the explored ones."""
    expected = as_planned if as_planned.decisions > 0 else explored
    stratum = Stratum(
        population=weight * explored.with_outcome - explored.decisions,
        sample_size=explored.with_outcome,
        sum_of_costs=explored.planned_cost,
        sum_of_squares=explored.planned_cost_squared,
        expected=expected,
    )
    estimate = CostEstimate.of([stratum])
    if explored.with_outcome >= MIN_EXPLORED_OUTCOMES:
        return estimate
    # The weight is that of the intended share, so it is luck how many decisions the explored ones stand for.
    mean_cost = expected.expected_cost / expected.decisions
    return replace(estimate, weighting_variance=as_planned.decisions * weight * mean_cost**2)


def _build_action_account(sums: _ActionSums) -> ActionAccount:
    return ActionAccount(
        decisions=round(sums.decisions),
        with_outcome=round(sums.with_outcome),
        expected_cost=sums.expected_cost / sums.decisions,
        realised_cost=sums.realised_cost.mean(sums.decisions),
    )


def _sum_by_bin(totals_by_design: TotalsByDesign, weights_by_design: dict[Design, Floats]) -> _BinSums:
    decisions = np.zeros(PROBABILITY_BINS)
    unidentified_decisions = np.zeros(PROBABILITY_BINS)
    weighted_decisions = np.zeros(PROBABILITY_BINS)
    weighted_probability = np.zeros(PROBABILITY_BINS)
    weighted_positives = np.zeros(PROBABILITY_BINS)
    for design, binned in totals_by_design.items():
        weights = weights_by_design[design]
        decisions += binned.decisions.sum(axis=(0, 1))
        unidentified_decisions += binned.decisions[is_unidentified(weights)].sum(axis=(0, 1))
        weighted_decisions += _weighted_sum(binned.with_outcome, weights)
        weighted_probability += _weighted_sum(binned.probability, weights)
        weighted_positives += _weighted_sum(binned.positives, weights)
    return _BinSums(decisions, unidentified_decisions, weighted_decisions, weighted_probability, weighted_positives)


def _weighted_sum(sums: Floats, weights: Floats) -> Floats:
    """Adds up (actions, arms, bins) over actions and arms. An action that is not identified counts for nothing."""
    return np.asarray(np.einsum("ar,arb->b", np.nan_to_num(weights), sums))


def _build_calibration(sums: _BinSums) -> list[CalibrationBin]:
    """The calibration table, without its empty bins."""
    bins = []
    for index, (low, high) in enumerate(pairwise(PROBABILITY_EDGES)):
        decisions = round(sums.decisions[index])
        if decisions == 0:
            continue
        probability = None
        observed = None
        if sums.weighted_decisions[index] > 0 and sums.unidentified_decisions[index] == 0:
            probability = float(sums.weighted_probability[index] / sums.weighted_decisions[index])
            observed = float(sums.weighted_positives[index] / sums.weighted_decisions[index])
        bins.append(CalibrationBin(low=low, high=high, decisions=decisions, probability=probability, observed=observed))
    return bins

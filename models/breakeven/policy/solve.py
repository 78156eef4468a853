"""Compiles a policy's spec against a model version, pricing the actions so that its constraints are met."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Floats
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.constraints import Constraint, ConstraintKind, PriceSolver
from breakeven.decision.costs import build_cost_matrix
from breakeven.decision.priors import class_priors
from breakeven.decision.regions import check_costs_leave_a_choice
from breakeven.errors import InvalidInput, Notice, clip, pointer, quote, suggestion
from breakeven.evaluation.decisions import estimate_flagging_rates
from breakeven.evaluation.estimates import Estimate, estimate_shares
from breakeven.evaluation.pooling import pool_samples
from breakeven.evaluation.sample import DecidedSample
from breakeven.policy.fields import FieldCollector
from breakeven.policy.plausibility import check_cost_direction, find_idle_action_warnings, find_prior_warnings
from breakeven.policy.segments import build_segments
from breakeven.policy.setting_types import is_by_segment
from breakeven.policy.spec import PolicySpec
from breakeven.policy.validation_data import ValidationData

_METRIC_OF_CONSTRAINT = {
    "min_recall": "recall",
    "min_precision": "precision",
    "max_false_positive_rate": "false_positive_rate",
}


# How one constraint came out on the labelled rows. `expected` is the rate that it bounds.
@dataclass(frozen=True, kw_only=True)
class ConstraintResult:
    """`price` is in cost units, and 0 where the constraint does not bind. The interval is at 95%."""

    constraint: ConstraintKind
    action: str | None
    bound: float
    price: float
    expected: float
    low: float
    high: float


@dataclass(frozen=True)
class Solution:
    """A solved policy: the chooser that decides by it, how each constraint came out, and what looks wrong."""

    chooser: Chooser
    constraints: list[ConstraintResult]
    warnings: list[Notice]


def solve(spec: PolicySpec, validation_data: ValidationData, *, pooled: bool = False) -> Solution:
    """Compiles `spec` for the version of `validation_data`, or raises `InvalidInput` if the two do not fit.

    The labelled rows are read only when there is a need: for constraints, segments, or costs that vary by record.
    If `pooled`, constraints are met and costs are tried on rows that are pooled in groups.
    """
    compiled_policy, warnings = _compile_without_prices(spec, validation_data)
    chooser = Chooser(compiled_policy)
    field_names = [field.name for field in compiled_policy.fields]
    constraints = _build_constraints(spec.constraints or {}, compiled_policy)
    if chooser.has_fixed_costs:
        check_costs_leave_a_choice(chooser)

    decided = None
    results: list[ConstraintResult] = []
    can_try_formulas = not chooser.has_fixed_costs and validation_data.has_columns(field_names)
    if constraints or can_try_formulas:
        sample = validation_data.sample(field_names)
        if pooled:
            [sample] = pool_samples([sample], [chooser], may_be_rough=not constraints)
        decided = DecidedSample.from_sample(sample, chooser)
        warnings += check_cost_direction(
            compiled_policy, chooser.costs_of(sample.read_field_values(chooser)), constraints
        )
        if constraints:
            decided, results = _meet_constraints(decided, constraints)
            chooser = decided.chooser
        warnings += decided.warnings
    elif chooser.has_fixed_costs:
        record_with_no_fields = np.empty((1, 0))
        warnings += check_cost_direction(compiled_policy, chooser.costs_of(record_with_no_fields), constraints)

    warnings += find_idle_action_warnings(chooser, decided)
    warnings += find_prior_warnings(compiled_policy)
    return Solution(chooser, results, warnings)


def check_action(action: str, actions: tuple[str, ...], *, at: str) -> None:
    """Refuses a name that is not one of `actions`. `at` points to where the request has it."""
    if action not in actions:
        raise InvalidInput(
            "unknown_action",
            f"{quote(action)} is not an action.",
            remedy=suggestion(action, actions),
            parts={"action": clip(action)},
            at=at,
        )


def _compile_without_prices(spec: PolicySpec, validation_data: ValidationData) -> tuple[CompiledPolicy, list[Notice]]:
    """The compiled policy as it would be with no constraints, and any warnings."""
    costs = build_cost_matrix(spec.costs, validation_data.classes)
    fields = FieldCollector(spec, validation_data)
    if isinstance(spec.prior, Mapping) and is_by_segment(spec.prior):
        priors = _read_priors(spec.prior.get("default"), validation_data, at="/prior/default")
        segments, warnings = build_segments(spec.prior, priors, fields, validation_data)
    else:
        priors = _read_priors(spec.prior, validation_data, at="/prior")
        segments = None
        warnings = []
    _check_catches(spec.catches or (), costs.actions)
    compiled_policy = CompiledPolicy(
        classes=validation_data.classes,
        costs=costs,
        training_priors=tuple(validation_data.training_priors.tolist()),
        priors=tuple(priors.tolist()),
        absent_is_missing=spec.absent_is_missing,
        fields=fields.build_features(),
        segments=segments,
        catches=tuple(spec.catches) if spec.catches else None,
    )
    return compiled_policy, warnings + fields.find_warnings()


def _read_priors(prior: float | Mapping[str, float] | None, validation_data: ValidationData, *, at: str) -> Floats:
    """Every class's share under `prior`, or the version's own where there is none."""
    if prior is None:
        return validation_data.default_priors
    return class_priors(prior, validation_data.classes, validation_data.default_priors, at=at)


def _check_catches(catches: Sequence[str], actions: tuple[str, ...]) -> None:
    for index, action in enumerate(catches):
        check_action(action, actions, at=pointer("catches", index))
    if set(catches) == set(actions):
        raise InvalidInput("invalid_input", "Every action counts as flagging.", remedy="Leave one out.", at="/catches")


def _build_constraints(bounds: Mapping[Any, Any], compiled_policy: CompiledPolicy) -> list[Constraint]:
    """A `max_rate` counts its one action. Every other kind of constraint counts the actions that flag."""
    actions = compiled_policy.costs.actions
    constraints = []
    for action, bound in bounds.get("max_rate", {}).items():
        check_action(action, actions, at=pointer("constraints", "max_rate", action))
        is_this_action = np.array(actions) == action
        constraints.append(Constraint("max_rate", bound, is_this_action, action))
    is_catch = np.array(compiled_policy.catch_mask())
    for kind, bound in bounds.items():
        if kind != "max_rate":
            constraints.append(Constraint(kind, bound, is_catch))
    return constraints


def _meet_constraints(
    decided: DecidedSample, constraints: list[Constraint]
) -> tuple[DecidedSample, list[ConstraintResult]]:
    """Finds the price of each constraint, and decides the rows again with those prices added to the costs."""
    compiled_policy = decided.chooser.compiled_policy
    solver = PriceSolver(decided.expected_costs, decided.positive_probabilities, decided.is_positive, decided.weights)
    priced_constraints = solver.solve(constraints)
    class_count = len(compiled_policy.classes)
    price_matrix = np.sum(
        [constraint.price_matrix(price, class_count) for constraint, price in priced_constraints], axis=0
    )
    prices = tuple(tuple(row) for row in price_matrix.tolist())
    decided = decided.with_prices(Chooser(replace(compiled_policy, prices=prices)))

    results = []
    for constraint, price in priced_constraints:
        rate = _estimate_bounded_rate(constraint, decided)
        results.append(
            ConstraintResult(
                constraint=constraint.kind,
                action=constraint.action,
                bound=constraint.bound,
                price=price,
                expected=rate.value,
                low=rate.low,
                high=rate.high,
            )
        )
    return decided, results


def _estimate_bounded_rate(constraint: Constraint, decided: DecidedSample) -> Estimate:
    if constraint.kind == "max_rate":
        action_rates = estimate_shares(decided.actions, decided.weights, len(constraint.inside))
        return action_rates[int(constraint.inside.argmax())]
    rate = estimate_flagging_rates(decided, decided.actions)[_METRIC_OF_CONSTRAINT[constraint.kind]]
    assert rate is not None
    return rate

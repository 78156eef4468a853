"""Compiles a policy's spec against a model version, pricing the actions so that its constraints are met."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Floats
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.constraints.constraint import Constraint, build_constraints, find_baseline_actions
from breakeven.decision.costs import build_cost_matrix
from breakeven.decision.priors import class_priors
from breakeven.decision.regions import check_costs_leave_a_choice
from breakeven.errors import Forbidden, InvalidInput, Notice, clip, pointer, quote, suggestion
from breakeven.evaluation.pooling import pool_samples
from breakeven.evaluation.sample import DecidedSample
from breakeven.policy.fields import FieldCollector
from breakeven.policy.plan_messages import build_refusal, find_margin_warnings
from breakeven.policy.planning import ConstraintResult, Plan, Planner
from breakeven.policy.plausibility import check_cost_direction, find_idle_action_warnings, find_prior_warnings
from breakeven.policy.segments import build_segments
from breakeven.policy.setting_types import is_by_segment
from breakeven.policy.spec import PolicySpec
from breakeven.policy.validation_data import ValidationData


@dataclass(frozen=True)
class Solution:
    """A solved policy: the chooser that decides by it, how each constraint came out, and what looks wrong."""

    chooser: Chooser
    constraints: list[ConstraintResult]
    warnings: list[Notice]


def solve(spec: PolicySpec, validation_data: ValidationData, *, pooled: bool = False) -> Solution:
    """Compiles `spec` for the version of `validation_data`, or raises `InvalidInput` if the two do not fit.

    If `pooled`, constraints are met and costs are tried on rows that are pooled in groups.
    """
    compiled_policy, warnings = _compile_without_prices(spec, validation_data)
    for action in (spec.constraints or {}).get("max_rate", ()):
        check_action(action, compiled_policy.costs.actions, at=pointer("constraints", "max_rate", action))
    constraints = build_constraints(spec.constraints or {}, compiled_policy)
    chooser = Chooser(with_baseline_actions(compiled_policy, spec.constraints))
    field_names = [field.name for field in compiled_policy.fields]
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
            plan = _plan_or_refuse(decided, constraints)
            decided = plan.decided
            chooser = decided.chooser
            results = [outcome.to_result() for outcome in plan.outcomes]
            warnings += find_margin_warnings(plan)
        warnings += decided.warnings
    elif chooser.has_fixed_costs:
        record_with_no_fields = np.empty((1, 0))
        warnings += check_cost_direction(compiled_policy, chooser.costs_of(record_with_no_fields), constraints)
        decided = _try_fixed_costs(chooser, validation_data, pooled=pooled)

    warnings += find_idle_action_warnings(chooser, decided)
    warnings += find_prior_warnings(compiled_policy)
    return Solution(chooser, results, warnings)


def with_baseline_actions(compiled_policy: CompiledPolicy, bounds: Mapping[str, Any] | None) -> CompiledPolicy:
    """The same policy, with the constant actions that the API's `constraints` allow as its baseline."""
    constraints = build_constraints(bounds or {}, compiled_policy)
    return replace(compiled_policy, baseline_actions=find_baseline_actions(constraints, compiled_policy))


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


def _plan_or_refuse(decided: DecidedSample, constraints: Sequence[Constraint]) -> Plan:
    planner = Planner(decided)
    plan = planner.plan(constraints)
    if plan is None:
        raise build_refusal(planner, constraints)
    return plan


def _try_fixed_costs(chooser: Chooser, validation_data: ValidationData, *, pooled: bool) -> DecidedSample | None:
    """Decides the labelled rows, if they allow it. Only warnings depend on that, so it refuses nothing."""
    try:
        sample = validation_data.sample([field.name for field in chooser.compiled_policy.fields])
        if pooled:
            [sample] = pool_samples([sample], [chooser], may_be_rough=False)
        return DecidedSample.from_sample(sample, chooser)
    except (InvalidInput, Forbidden):  # the rows lack the segments' field or a class, or are too few to pool
        return None

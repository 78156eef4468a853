"""Terms and a version -> the rule to score by."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Floats
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.constraints import Constraint, Kind, Solver
from breakeven.decision.costs import PASS_AND_FLAG, cost_matrix
from breakeven.decision.priors import class_priors
from breakeven.decision.regions import check_is_a_choice, winning_actions
from breakeven.errors import InvalidInput, pointer, quote, quote_all, suggestion
from breakeven.evaluation.decisions import flagging_estimates
from breakeven.evaluation.estimates import shares_of
from breakeven.evaluation.sample import DecidedSample
from breakeven.policy.fields import Fields
from breakeven.policy.segments import is_by_segment, segments_of
from breakeven.policy.spec import PolicySpec, ValidationData


@dataclass(frozen=True, kw_only=True)
class ConstraintResult:
    """`price` is in cost units, and 0 where the constraint does not bind. The interval is at 95%."""

    constraint: Kind
    action: str | None
    bound: float
    price: float
    expected: float
    low: float
    high: float


@dataclass(frozen=True)
class Solution:
    chooser: Chooser
    constraints: list[ConstraintResult]
    warnings: list[str]


def solve(terms: PolicySpec, basis: ValidationData) -> Solution:
    rule, warnings = _unpriced_rule(terms, basis)
    chooser, names = Chooser(rule), [field.name for field in rule.fields]
    constraints = _constraints(terms.constraints or {}, rule)
    if chooser.has_fixed_costs:
        check_is_a_choice(chooser)
    decided, results = None, []
    if constraints or (not chooser.has_fixed_costs and basis.has_columns(names)):
        sample = basis.sample(names)
        decided = DecidedSample.of(sample, chooser)
        warnings += _direction_warnings(rule, chooser.costs_of(sample.fields(chooser)), constraints)
        if constraints:
            priced = Solver(decided.expected, decided.probabilities[-1], decided.is_positive, decided.weights).solve(
                constraints
            )
            prices = np.sum([each.cells(price, len(rule.classes)) for each, price in priced], axis=0)
            chooser = Chooser(replace(rule, prices=tuple(map(tuple, prices.tolist()))))
            decided = decided.under(chooser)
            results = [_result(each, price, decided) for each, price in priced]
        warnings += decided.warnings
    elif chooser.has_fixed_costs:
        warnings += _direction_warnings(rule, chooser.costs_of(np.empty((1, 0))), constraints)
    return Solution(chooser, results, warnings + _idle_actions(chooser, decided) + _prior_warnings(rule))


def _unpriced_rule(terms: PolicySpec, basis: ValidationData) -> tuple[CompiledPolicy, list[str]]:
    costs, fields = cost_matrix(terms.costs, basis.classes), Fields(terms, basis)
    prior: Any = terms.prior
    by_segment, priors = is_by_segment(prior), basis.default_priors
    if (overall := prior.get("default") if by_segment else prior) is not None:
        priors = class_priors(overall, basis.classes, priors, at="/prior/default" if by_segment else "/prior")
    segments, warnings = segments_of(prior, priors, fields, basis) if by_segment else (None, [])
    for place, action in enumerate(terms.catches or ()):
        check_action(action, costs.actions, at=pointer("catches", place))
    if set(terms.catches or ()) == set(costs.actions):
        raise InvalidInput("invalid_input", "Every action counts as flagging. Leave one out.", at="/catches")
    rule = CompiledPolicy(
        classes=basis.classes,
        costs=costs,
        training_priors=tuple(basis.training_priors.tolist()),
        priors=tuple(priors.tolist()),
        absent_is_missing=terms.absent_is_missing,
        fields=fields.features(),
        segments=segments,
        catches=tuple(terms.catches) if terms.catches else None,
    )
    return rule, warnings + fields.warnings()


def check_action(action: str, actions: tuple[str, ...], *, at: str) -> None:
    if action not in actions:
        raise InvalidInput("unknown_action", f"{quote(action)} is not an action. {suggestion(action, actions)}", at=at)


def _constraints(stated: Mapping[Any, Any], rule: CompiledPolicy) -> list[Constraint]:
    constraints, actions = [], rule.costs.actions
    for action, bound in stated.get("max_rate", {}).items():
        check_action(action, actions, at=pointer("constraints", "max_rate", action))
        constraints.append(Constraint("max_rate", bound, np.array(actions) == action, action))
    catches = np.array(rule.is_catch())
    return constraints + [Constraint(kind, bound, catches) for kind, bound in stated.items() if kind != "max_rate"]


def _result(constraint: Constraint, price: float, decided: DecidedSample) -> ConstraintResult:
    if constraint.kind == "max_rate":
        estimate = shares_of(decided.actions, decided.weights, len(constraint.inside))[constraint.inside.argmax()]
    else:
        found = flagging_estimates(decided, decided.actions)[constraint.kind[len("max_") :]]
        assert found is not None
        estimate = found
    return ConstraintResult(
        constraint=constraint.kind,
        action=constraint.action,
        bound=constraint.bound,
        price=price,
        expected=estimate.value,
        low=estimate.low,
        high=estimate.high,
    )


def _direction_warnings(rule: CompiledPolicy, costs: Floats, constraints: list[Constraint]) -> list[str]:
    """Catches costs under which flagging suits the negatives, and not the positives, for most records."""
    is_catch = np.array(rule.is_catch())
    saved = costs[:, ~is_catch].min(axis=1) - costs[:, is_catch].min(axis=1)
    if ((saved[:, -1] < 0) & (saved[:, 0] > 0)).mean() <= 0.5:
        return []
    if rule.costs.actions == PASS_AND_FLAG and rule.catches is None:
        raise InvalidInput(
            "reversed_costs",
            "Under these costs each mistake is cheaper than the right action, so the least likely records would be "
            "flagged. Write what a mistake costs as a positive number.",
            at="/costs",
        )
    detail = (
        f"Recall and precision count "
        f"{quote_all(np.array(rule.costs.actions)[is_catch].tolist())} as flagging, and under "
        f"these costs that is for the records least likely to be {quote(rule.classes[-1])}. Check that a mistake has a "
        "positive cost; then list the action for ordinary records first, or name the flagging ones in catches."
    )
    if rule.catches is None and any(each.kind != "max_rate" for each in constraints):
        raise InvalidInput("reversed_costs", detail, at="/catches")
    return [detail]


def _idle_actions(chooser: Chooser, decided: DecidedSample | None) -> list[str]:
    actions = chooser.rule.costs.actions
    possible = winning_actions(chooser) if chooser.has_fixed_costs else set(actions)
    taken = [True] * len(actions) if decided is None else np.bincount(decided.actions, minlength=len(actions)) > 0
    return [
        f"The action {quote(action)} can never win: at every probability another costs no more."
        if action not in possible
        else f"The action {quote(action)} never wins on the labelled rows. Check its costs."
        for action, is_taken in zip(actions, taken, strict=True)
        if action not in possible or not is_taken
    ]


def _prior_warnings(rule: CompiledPolicy) -> list[str]:
    prior, training = rule.priors[-1], rule.training_priors[-1]
    if prior > 0.5 > training:
        return [
            f"The prior {prior:g} says that most records are positive, and {training:.3g} of the training rows were. "
            "A prior is the positive class's share: 2% is 0.02."
        ]
    return []

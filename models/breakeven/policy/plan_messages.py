"""Explains why constraints are refused, or were planned well inside their bounds, and what would help."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from breakeven.decision.constraints.constraint import Constraint
from breakeven.errors import Fault, InvalidInput, Notice, clip, pointer, quote
from breakeven.evaluation.sample import DecidedSample
from breakeven.policy.planning import Outcome, Plan, Planner, estimate_bounded_rate, tolerance_of

# The search for the best attainable bounds.
_BISECTIONS = 12
_BOUND_DECIMALS = 4
_MAX_ALTERNATIVES = 2
_MAX_WORK = 1_000  # of the solver. Only many caps reach it, and then get a rougher answer.

_NOTABLE_MARGIN = 0.5  # of the tolerance
_THINNED_WEIGHT_RATIO = 2  # With negatives this much heavier than positives, it is they that a precision lacks.


class _Relaxation(NamedTuple):
    """A bound that a constraint can reach, either alone or with the other constraints kept.

    It `is_best` unless the search was cut short.
    """

    constraint: Constraint
    attainable: float
    keeps_others: bool
    is_best: bool


class _RowsNeeded(NamedTuple):
    """How many labelled rows of a kind there are, and about how many would support a constraint at its bound."""

    kind: str
    rows: int
    needed: int

    def as_parts(self) -> dict[str, Any]:
        return {"rows_of": self.kind, "rows": self.rows, "rows_needed": self.needed}

    def as_remedy(self) -> str:
        return (
            f"Upload a labelled dataset with about {self.needed:,} {self.kind}, where this one has {self.rows:,}, and "
            "train on it or name it in evidence_dataset."
        )


def build_refusal(planner: Planner, constraints: Sequence[Constraint]) -> InvalidInput:
    """The error for constraints that have no plan: either the rows miss them, or the rows are too few to tell."""
    relaxations = _find_relaxations(planner, constraints)
    faults = [_fault_of(relaxation) for relaxation in relaxations]
    parts: dict[str, Any] = {
        "alternatives": [_parts_of(each.constraint) | {"attainable": float(each.attainable)} for each in relaxations]
    }
    remedies = [fault.detail for fault in faults]
    cause = "The constraints cannot be met on the held-out rows."

    unsupported = _find_unsupported(planner, constraints)
    if unsupported is not None:
        worst, reason = unsupported
        rows_needed = _estimate_rows_needed(worst, planner.decided)
        cause = f"The labelled rows are too few to show that {_name(worst.constraint)} would hold: {reason}."
        parts |= rows_needed.as_parts()
        remedies.insert(0, rows_needed.as_remedy())
        faults = faults or [Fault(_pointer_to(worst.constraint), cause)]
    elif not faults:
        remedies = ["More than one of the constraints must give way."]
        faults = [Fault("/constraints", remedies[0])]
    return InvalidInput("constraints_unattainable", cause, remedy=" Or: ".join(remedies), parts=parts, faults=faults)


def find_margin_warnings(plan: Plan) -> list[Notice]:
    """Warns of each constraint that costs more than it would with more rows, as it is planned well inside its bound."""
    warnings = []
    for outcome in plan.outcomes:
        constraint = outcome.constraint
        if outcome.rate is None or constraint.slack(outcome.target) <= _NOTABLE_MARGIN * tolerance_of(constraint):
            continue
        rows_needed = _estimate_rows_needed(outcome, plan.decided)
        warnings.append(
            Notice(
                "constraint_has_margin",
                f"{_name(constraint)} is {constraint.bound:g}, and was planned at {outcome.rate.value:.3g}, because "
                "the labelled rows are too few to go nearer.",
                remedy=rows_needed.as_remedy(),
                parts=_parts_of(constraint) | {"expected": outcome.rate.value} | rows_needed.as_parts(),
            )
        )
    return warnings


def _find_unsupported(planner: Planner, constraints: Sequence[Constraint]) -> tuple[Outcome, str] | None:
    """The constraint that lacks rows most, and how that shows. None if more rows are not what is lacking."""
    plan = planner.plan_for(constraints, [constraint.bound for constraint in constraints])
    if plan is not None:
        worst = max(plan.outcomes, key=lambda outcome: outcome.shortfall / tolerance_of(outcome.constraint))
        return worst, _range_of(worst)
    for constraint in constraints:
        if constraint.kind == "min_precision":
            outcome = planner.try_perfect_scores(constraint)
            if outcome.shortfall:
                return outcome, "not even a perfect model could show it on them"
    return None


def _estimate_rows_needed(outcome: Outcome, decided: DecidedSample) -> _RowsNeeded:
    """An interval narrows with the square root of the rows, so the count is rough, and is rounded up."""
    constraint = outcome.constraint
    is_positive = decided.is_positive
    weight_ratio = decided.weights[~is_positive].mean() / decided.weights[is_positive].mean()
    if constraint.kind == "min_recall":
        kind, rows = "positives", int(is_positive.sum())
    elif constraint.kind == "max_false_positive_rate" or weight_ratio > _THINNED_WEIGHT_RATIO:
        kind, rows = "negatives", int((~is_positive).sum())
    else:
        kind, rows = "rows", len(is_positive)

    value, low, high = outcome.rate or (1.0, 0.0, 1.0)
    reach = high - value if constraint.is_upper_bound else value - low
    room = tolerance_of(constraint)
    if constraint.is_upper_bound and outcome.price == 0:  # With more rows too, the rate would stay where it is.
        room += constraint.bound - value
    needed = rows * max((reach / room) ** 2, 2)
    unit = 10 ** int(math.log10(needed))
    return _RowsNeeded(kind, rows, math.ceil(needed / unit) * unit)


def _find_relaxations(planner: Planner, constraints: Sequence[Constraint]) -> list[_Relaxation]:
    """The constraints that could give way alone, or else those that fail even alone."""
    relaxations = []
    for index in reversed(range(len(constraints))):
        others = [*constraints[:index], *constraints[index + 1 :]]
        plan = planner.plan(others)
        if plan is not None:
            relaxations.append(_relax(planner, constraints[index], others, plan.decided))
        if len(relaxations) == _MAX_ALTERNATIVES or planner.solver.work > _MAX_WORK:
            break
    if not relaxations:
        failing = [each for each in constraints if planner.plan([each]) is None]
        relaxations = [_relax(planner, each, [], planner.decided) for each in failing]
    return [relaxation for relaxation in relaxations if 0 < relaxation.attainable < 1]


def _relax(
    planner: Planner, constraint: Constraint, others: Sequence[Constraint], without_it: DecidedSample
) -> _Relaxation:
    """Bisects for the tightest bound that has a plan along with the `others`, under which rows go as in `without_it`.

    The first bound tried is one that those rows support already, so even a short search has a fair answer.
    """
    attainable = 1.0 if constraint.is_upper_bound else 0.0
    unattainable = constraint.bound
    rate = estimate_bounded_rate(constraint, without_it)
    trial = attainable if rate is None else round(rate.high if constraint.is_upper_bound else rate.low, _BOUND_DECIMALS)
    for _ in range(_BISECTIONS):
        if not min(attainable, unattainable) < trial < max(attainable, unattainable):
            trial = round((attainable + unattainable) / 2, _BOUND_DECIMALS)
        if trial in (attainable, unattainable):
            break
        if 0 < attainable < 1 and planner.solver.work > _MAX_WORK:
            return _Relaxation(constraint, attainable, keeps_others=len(others) > 0, is_best=False)
        if planner.plan([*others, replace(constraint, bound=trial)]) is None:
            unattainable = trial
        else:
            attainable = trial
    return _Relaxation(constraint, attainable, keeps_others=len(others) > 0, is_best=True)


def _fault_of(relaxation: _Relaxation) -> Fault:
    constraint = relaxation.constraint
    best = "the best attainable" if relaxation.is_best else "the best that a short search found attainable"
    proviso = " with the others kept" if relaxation.keeps_others else ""
    return Fault(
        _pointer_to(constraint),
        f"{_name(constraint)} is {constraint.bound:g}, and {best}{proviso} is {relaxation.attainable:g}.",
    )


def _range_of(outcome: Outcome) -> str:
    if outcome.rate is None:
        return "none of them is flagged"
    return f"on new records it could be anywhere from {outcome.rate.low:.2g} to {outcome.rate.high:.2g}"


def _name(constraint: Constraint) -> str:
    return constraint.kind if constraint.action is None else f"{constraint.kind} of {quote(constraint.action)}"


def _pointer_to(constraint: Constraint) -> str:
    at = pointer("constraints", constraint.kind)
    return at if constraint.action is None else at + pointer(constraint.action)


def _parts_of(constraint: Constraint) -> dict[str, Any]:
    action = None if constraint.action is None else clip(constraint.action)
    return {"constraint": constraint.kind, "action": action, "bound": float(constraint.bound)}

"""Checks a compiled policy that came from a file. The kernels check no bounds, and trust a policy that has passed."""

import ast
from collections.abc import Sequence

import numpy as np

from breakeven.decision.compiled_policy import CompiledPolicy, SegmentPriors
from breakeven.decision.formulas.compiler import compile_formula
from breakeven.decision.formulas.parser import Formula
from breakeven.errors import InvalidInput
from breakeven.model.form import Feature, Model
from breakeven.model.values import FeatureReader
from breakeven.tables.spelling import is_truth_pair, key_of

_PRIOR_SUM_TOLERANCE = 1e-5


def check_compiled_policy(policy: CompiledPolicy, model: Model) -> None:
    """Raises InvalidInput unless the policy is safe to decide with, on this model's logits."""
    classes = len(policy.classes)
    actions = len(policy.costs.actions)
    model_classes = model.stack.bias.size + 1
    require_undamaged(len(set(policy.classes)) == classes == model_classes, "its classes are not its model's")
    require_undamaged(len(set(policy.costs.actions)) == actions and actions > 1, "it has no choice of actions")
    require_undamaged(_is_finite_matrix(policy.costs.fixed_cells(), actions, classes), "its costs have the wrong shape")
    if policy.prices is not None:
        require_undamaged(_is_finite_matrix(policy.prices, actions, classes), "its prices have the wrong shape")
    for priors in (policy.training_priors, policy.priors):
        require_undamaged(_are_class_shares(priors, classes), "its priors are no shares of its classes")
    _check_fields(policy.fields, model)
    _check_formulas(policy)
    if policy.segments is not None:
        _check_segments(policy.segments, policy)


def require_undamaged(condition: bool, fault: str) -> None:
    """Raises the error for a damaged policy file unless `condition` holds."""
    if not condition:
        raise InvalidInput(
            "invalid_policy",
            f"The policy's file is damaged: {fault}.",
            remedy="Download it again.",
            parts={"reason": fault},
        )


def _is_finite_matrix(matrix: Sequence[Sequence[float]], rows: int, columns: int) -> bool:
    has_shape = len(matrix) == rows and all(len(row) == columns for row in matrix)
    return has_shape and bool(np.isfinite(matrix).all())


def _are_class_shares(shares: Sequence[float], classes: int) -> bool:
    return len(shares) == classes and all(share > 0 for share in shares) and abs(sum(shares) - 1) < _PRIOR_SUM_TOLERANCE


def _check_fields(fields: Sequence[Feature], model: Model) -> None:
    require_undamaged(len({key_of(field.name) for field in fields}) == len(fields), "it repeats a field")
    feature_types = {feature.name: feature.type.replace("text", "category") for feature in model.features}
    for field in fields:
        if field.name in feature_types:
            require_undamaged(field.type == feature_types[field.name], "a field has another type than its feature")
        if field.flag and field.categories:
            # The categories that formulas name come after the flag's own two.
            require_undamaged(is_truth_pair(field.categories[:2]), "a flag is no flag")


def _check_formulas(policy: CompiledPolicy) -> None:
    """Compiles each formula, for the errors that this raises."""
    field_by_key = {key_of(field.name): field for field in policy.fields}

    def resolve_field(node: ast.Name) -> Feature:
        require_undamaged(key_of(node.id) in field_by_key, "a formula reads no field")
        return field_by_key[key_of(node.id)]

    for cell in policy.costs.flat_cells():
        if isinstance(cell, str):
            compile_formula(Formula(cell), resolve_field)


def _check_segments(segments: SegmentPriors, policy: CompiledPolicy) -> None:
    segment_count = len(segments.values)
    classes = len(policy.classes)
    require_undamaged(segment_count > 0 and len(segments.priors) == segment_count, "a segment has no priors")
    require_undamaged(all(_are_class_shares(priors, classes) for priors in segments.priors), "a segment has no priors")
    require_undamaged(_is_finite_matrix(segments.shifts, segment_count, classes), "a segment has no shift")

    field_by_name = {field.name: field for field in policy.fields}
    require_undamaged(segments.by in field_by_name, "its segments have no field")
    reader = FeatureReader(field_by_name[segments.by])
    require_undamaged(all(_can_read(reader, value) for value in segments.values), "a segment is no value of its field")


def _can_read(reader: FeatureReader, value: str) -> bool:
    try:
        reader.read_constant(value)
    except ValueError:
        return False
    return True

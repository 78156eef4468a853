"""Checks the shapes of a rule that came from a file, which the kernels then trust."""

import ast
from collections.abc import Sequence

import numpy as np

from breakeven.decision.compiled_policy import CompiledPolicy, Segments
from breakeven.decision.formulas.compiler import steps_of
from breakeven.decision.formulas.parser import Formula
from breakeven.errors import InvalidInput
from breakeven.model.form import Feature, Model
from breakeven.model.values import Reader
from breakeven.tables.spelling import is_truth_pair, key_of


def check_compiled_policy(rule: CompiledPolicy, model: Model) -> None:
    classes, actions = len(rule.classes), len(rule.costs.actions)
    require(len(set(rule.classes)) == classes == model.stack.bias.size + 1, "its classes are not its model's")
    require(len(set(rule.costs.actions)) == actions > 1, "it has no choice of actions")
    fixed = [[0.0 if isinstance(cell, str) else cell for cell in row] for row in rule.costs.cells]
    require(_is_matrix(fixed, actions, classes), "its costs have the wrong shape")
    require(rule.prices is None or _is_matrix(rule.prices, actions, classes), "its prices have the wrong shape")
    require(_are_priors([rule.training_priors, rule.priors], 2, classes), "its priors are no shares of its classes")
    _check_fields(rule, model)
    if rule.segments is not None:
        _check_segments(rule.segments, rule)


def require(holds: object, fault: str) -> None:
    if not holds:
        raise InvalidInput("invalid_policy", f"The policy's file is damaged: {fault}. Download it again.")


def _is_matrix(values: Sequence[Sequence[float]], rows: int, columns: int) -> bool:
    return [len(row) for row in values] == [columns] * rows and bool(np.isfinite(values).all())


def _are_priors(priors: Sequence[Sequence[float]], rows: int, classes: int) -> bool:
    return _is_matrix(priors, rows, classes) and all(min(row) > 0 and abs(sum(row) - 1) < 1e-5 for row in priors)


def _check_fields(rule: CompiledPolicy, model: Model) -> None:
    fields = {key_of(field.name): field for field in rule.fields}
    features = {feature.name: feature for feature in model.features}
    require(len(fields) == len(rule.fields), "it repeats a field")
    for field in rule.fields:
        require(features.get(field.name, field).type == field.type, "a field has another type than its feature")
        require(not (field.flag and field.categories) or is_truth_pair(field.categories[:2]), "a flag is no flag")

    def field_of(node: ast.Name) -> Feature:
        require(key_of(node.id) in fields, "a formula reads no field")
        return fields[key_of(node.id)]

    for formula in (cell for row in rule.costs.cells for cell in row if isinstance(cell, str)):
        steps_of(Formula(formula), field_of)


def _check_segments(segments: Segments, rule: CompiledPolicy) -> None:
    count, classes = len(segments.values), len(rule.classes)
    require(count and _are_priors(segments.priors, count, classes), "a segment has no priors")
    require(_is_matrix(segments.shifts, count, classes), "a segment has no shift")
    readers = [Reader(field) for field in rule.fields if field.name == segments.by]
    require(readers, "its segments have no field")
    try:
        for value in segments.values:
            readers[0].read(value)
    except ValueError:
        require(False, "a segment is no value of its field")

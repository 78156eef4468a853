"""Lays a compiled policy out as arrays, and decides records with it."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from breakeven._base.arrays import Floats, Ints
from breakeven.decision.choice import choose
from breakeven.decision.compiled_policy import CompiledPolicy, SegmentPriors
from breakeven.decision.formulas.compiler import Step, compile_formula
from breakeven.decision.formulas.interpreter import INSTRUCTION, Op, Program, compute_costs
from breakeven.decision.formulas.parser import Formula
from breakeven.decision.priors import logit_shift
from breakeven.decision.segments import reweight_to_segment_priors
from breakeven.errors import quote, quote_all
from breakeven.model.values import FeatureReader
from breakeven.tables.spelling import key_of


class CostFault(NamedTuple):
    """Why a record's costs cannot be worked out: the name of the field at fault, and sentences for the user."""

    field: str
    cause: str
    remedy: str

    @property
    def detail(self) -> str:
        return f"{self.cause} {self.remedy}"


class _Instruction(NamedTuple):
    """The fields of the dtype `INSTRUCTION`, in its order."""

    op: Op
    number: float = 0.0
    target: int = 0


class Chooser:
    """Chooses each record's action under a compiled policy, which it keeps as `compiled_policy`.

    Its rows have a column for each of `readers`: the model's, if they are given, and then the policy's other fields.
    `prices` is (actions, classes). `priors` is (segments + 1, classes), and its last row is for records in no segment.
    `has_fixed_costs` says that no formula reads a field, so that all records have the same costs.
    """

    def __init__(self, policy: CompiledPolicy, model_readers: Sequence[FeatureReader] = ()) -> None:
        self.compiled_policy = policy
        self.readers = list(model_readers)
        # A text's score is of no use to a policy, which reads such a field once more, as a category.
        self._column_by_name = {
            reader.feature.name: column for column, reader in enumerate(self.readers) if reader.feature.type != "text"
        }
        self._add_field_readers()

        if policy.prices:
            self.prices = np.array(policy.prices, np.float64)
        else:
            self.prices = np.zeros((len(policy.costs.actions), len(policy.classes)))

        self._steps_by_cell = _compile_formulas(policy)
        self._program = self._link_program()
        self.has_fixed_costs = not any(self._fields_read_by(cell) for cell in self._steps_by_cell)
        self._fixed_costs = np.array(policy.costs.fixed_cells(), np.float64).reshape(1, *self.prices.shape)
        if self.has_fixed_costs and self._steps_by_cell:  # formulas of constants are worked out once
            self._fixed_costs = compute_costs(np.empty((1, 1)), self._fixed_costs[0], self._program)

        self.priors = np.array([policy.priors])
        self._shifts = logit_shift(np.array(policy.training_priors), self.priors)
        if policy.segments is not None:
            self._add_segments(policy.segments)

    def choose(self, logits: Floats, rows: Floats) -> Floats:
        """Decides records, and returns the array that `choice.choose` describes.

        A record whose costs cannot be worked out has a NaN expected cost.
        """
        shifts = self._shifts if self.compiled_policy.segments is None else self._shifts[self.segments_of(rows)]
        return choose(logits, shifts, self.costs_of(rows), self.prices)

    def costs_of(self, rows: Floats) -> Floats:
        """Each record's costs, as (rows, actions, classes); or for fixed costs, (1, actions, classes)."""
        if self.has_fixed_costs:
            return self._fixed_costs
        return compute_costs(rows, self._fixed_costs[0], self._program)

    def segments_of(self, rows: Floats) -> Ints:
        """Each record's row in `priors`."""
        if self.compiled_policy.segments is None:
            return np.zeros(len(rows), np.int64)
        codes = rows[:, self._column_by_name[self.compiled_policy.segments.by]]
        segments = self._segment_codes.searchsorted(codes)
        is_in_no_segment = self._segment_codes[segments] != codes
        segments[is_in_no_segment] = len(self.priors) - 1
        return segments

    def reweight_to_priors(self, rows: Floats, labels: Ints, weights: Floats) -> Floats:
        """Weights for labelled rows, which add up to 1 and give each class its prior within each segment."""
        segments = self.compiled_policy.segments
        by_negatives = segments is not None and segments.is_sized_by_negatives
        return reweight_to_segment_priors(
            self.priors, self.segments_of(rows), labels, weights, by_negatives=by_negatives
        )

    def explain_missing_cost(self, row: Floats) -> CostFault:
        """Explains the first NaN among the costs of one record, which must have one."""
        return self._explain_cell(row, int(np.isnan(self.costs_of(np.array([row]))).argmax()))

    def find_certain_faults(self, rows: Floats, unknown: Collection[str], *, limit: int) -> dict[int, CostFault]:
        """By row, the first `limit` costs that have no value whatever the fields named in `unknown` turn out to be."""
        is_missing = np.isnan(self.costs_of(rows)).reshape(len(rows), self.prices.size)
        for cell in self._steps_by_cell:
            names = self._fields_read_by(cell)
            if any(name in unknown for name in names):
                is_missing[:, cell] &= np.isnan(rows[:, [self._column_by_name[name] for name in names]]).any(axis=1)
        faulty = np.flatnonzero(is_missing.any(axis=1))[:limit].tolist()
        return {index: self._explain_cell(rows[index], int(is_missing[index].argmax())) for index in faulty}

    def _explain_cell(self, row: Floats, cell: int) -> CostFault:
        action, label = divmod(cell, len(self.compiled_policy.classes))
        matrix = self.compiled_policy.costs
        the_cost = f"the cost {quote(matrix.cells[action][label])} of {quote(matrix.actions[action])}"

        names = self._fields_read_by(cell)
        for name in names:
            if math.isnan(row[self._column_by_name[name]]):
                return CostFault(name, f"{quote(name)} has no value, and {the_cost} needs one.", "Send it.")
        cause = f"With this {quote_all(names)}, {the_cost} is not a finite number."
        return CostFault(names[0], cause, "Correct the value or the formula.")

    def _add_field_readers(self) -> None:
        """Gives each of the policy's fields a column. One that is a feature of the model shares that feature's."""
        for field in self.compiled_policy.fields:
            column = self._column_by_name.get(field.name)
            if column is None:
                self._column_by_name[field.name] = len(self.readers)
                self.readers.append(FeatureReader(field))
                continue
            reader = self.readers[column]
            if reader.feature.optional:  # the model can do without it, but the policy cannot
                reader = FeatureReader(structs.replace(reader.feature, optional=False))
            self.readers[column] = reader.with_extra_categories(field.categories)

    def _fields_read_by(self, cell: int) -> list[str]:
        """The names of the fields in one cell's formula, each once, in the order of their use."""
        names = [step.field.name for step in self._steps_by_cell[cell] if step.field is not None]
        return list(dict.fromkeys(names))

    def _link_program(self) -> Program:
        """Joins all formulas into one program, in which each ends by storing its cell."""
        instructions = []
        for cell, steps in self._steps_by_cell.items():
            instructions += [self._link_step(step) for step in steps]
            instructions.append(_Instruction(Op.STORE, target=cell))
        return np.array(instructions, INSTRUCTION)

    def _link_step(self, step: Step) -> _Instruction:
        """Replaces a step's field by its column, or a value of that field by its float."""
        if step.field is None:
            return _Instruction(step.op, number=float(step.value))
        column = self._column_by_name[step.field.name]
        if step.op == Op.NUMBER:
            return _Instruction(step.op, number=self.readers[column].read_constant(step.value))
        return _Instruction(step.op, target=column)

    def _add_segments(self, segments: SegmentPriors) -> None:
        """Puts the segments' priors and shifts before the default ones, in the order of the segments' codes."""
        reader = self.readers[self._column_by_name[segments.by]]
        codes = np.array([reader.read_constant(value) for value in segments.values])
        order = np.argsort(codes)
        # NaN sorts last and equals nothing, so a search for any code ends at a valid index.
        self._segment_codes = np.append(codes[order], np.nan)
        self.priors = np.vstack([*np.array(segments.priors)[order], self.priors])
        self._shifts = np.vstack([*np.array(segments.shifts)[order], self._shifts])


def _compile_formulas(policy: CompiledPolicy) -> dict[int, list[Step]]:
    """The steps of each formula, by the index of its cell in the flattened cost matrix."""
    field_by_key = {key_of(field.name): field for field in policy.fields}
    steps_by_cell = {}
    for index, cell in enumerate(policy.costs.flat_cells()):
        if isinstance(cell, str):
            steps_by_cell[index] = compile_formula(Formula(cell), lambda node: field_by_key[key_of(node.id)])
    return steps_by_cell

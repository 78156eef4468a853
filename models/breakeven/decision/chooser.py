"""A rule, laid out for the kernels."""

import math
from collections.abc import Sequence

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.decision.choice import choose
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.formulas.compiler import Step, steps_of
from breakeven.decision.formulas.interpreter import STEP, Op, costs_of
from breakeven.decision.formulas.parser import Formula
from breakeven.decision.priors import log_shift
from breakeven.errors import quote, quote_all
from breakeven.model.values import Reader
from breakeven.tables.spelling import key_of


class Chooser:
    """Its rows have a column for each of `readers`: those of the model, if given, then the rule's other fields."""

    def __init__(self, rule: CompiledPolicy, model_readers: Sequence[Reader] = ()) -> None:
        self.rule = rule
        self.readers = list(model_readers)
        self._places = {reader.feature.name: place for place, reader in enumerate(self.readers)}
        for field in rule.fields:
            if (place := self._places.setdefault(field.name, len(self.readers))) == len(self.readers):
                self.readers.append(Reader(field))
            else:
                self.readers[place] = self.readers[place].knowing(field.categories)
        self.prices = np.array(rule.prices or np.zeros((len(rule.costs.actions), len(rule.classes))), np.float64)
        self._lay_out_costs()
        self._lay_out_segments()

    def choose(self, logits: Floats, rows: Floats) -> Floats:
        """The answer of `choose`. A record whose costs cannot be worked out has a NaN expected cost."""
        shifts = self._shifts if self.rule.segments is None else self._shifts[self.segments_of(rows)]
        return choose(logits, shifts, self.costs_of(rows), self.prices)

    def costs_of(self, rows: Floats) -> Floats:
        """(rows, actions, classes), or (1, actions, classes) for fixed costs."""
        return self._fixed if self.has_fixed_costs else costs_of(rows, self._fixed[0], self._program)

    def segments_of(self, rows: Floats) -> Ints:
        """Each record's row in `priors`, whose last is for those in no segment."""
        if self.rule.segments is None:
            return np.zeros(len(rows), np.int64)
        codes = rows[:, self._places[self.rule.segments.by]]
        found = self._segment_codes.searchsorted(codes)
        found[self._segment_codes[found] != codes] = len(self.priors) - 1
        return found

    def why_no_cost(self, row: Floats) -> tuple[str, str]:
        """For such a record: the field at fault, and a sentence."""
        cell = int(np.isnan(self.costs_of(row[None].copy())).argmax())
        action, label = divmod(cell, len(self.rule.classes))
        names = list(dict.fromkeys(step.field.name for step in self._steps[cell] if step.field))
        cost = f"the cost {quote(self.rule.costs.cells[action][label])} of {quote(self.rule.costs.actions[action])}"
        if missing := [name for name in names if math.isnan(row[self._places[name]])]:
            return missing[0], f"{quote(missing[0])} has no value, and {cost} needs one. Send it."
        return names[
            0
        ], f"With this {quote_all(names)}, {cost} is not a finite number. Correct the value or the formula."

    def _lay_out_costs(self) -> None:
        fields = {key_of(field.name): field for field in self.rule.fields}
        cells = [cell for row in self.rule.costs.cells for cell in row]
        self._steps = {
            place: steps_of(Formula(cell), lambda node: fields[key_of(node.id)])
            for place, cell in enumerate(cells)
            if isinstance(cell, str)
        }
        program = [
            entry for place, steps in self._steps.items() for entry in [*map(self._linked, steps), (Op.STORE, 0, place)]
        ]
        self._program = np.array(program, STEP)
        numbers = [0.0 if isinstance(cell, str) else cell for cell in cells]
        self._fixed = np.array(numbers, np.float64).reshape(1, *self.prices.shape)
        self.has_fixed_costs = not any(step.field for steps in self._steps.values() for step in steps)
        if self.has_fixed_costs and program:
            self._fixed = costs_of(np.empty((1, 1)), self._fixed[0], self._program)

    def _linked(self, step: Step) -> tuple[int, float, int]:
        if step.field is None:
            return step.op, float(step.value), 0
        place = self._places[step.field.name]
        return step.op, self.readers[place].read(step.value) if step.op == Op.NUMBER else 0.0, place

    def _lay_out_segments(self) -> None:
        rule = self.rule
        self.priors = np.array([rule.priors])
        self._shifts = log_shift(np.array(rule.training_priors), self.priors)
        if rule.segments is not None:
            codes = np.array([self.readers[self._places[rule.segments.by]].read(each) for each in rule.segments.values])
            order = np.argsort(codes)
            self._segment_codes = np.append(codes[order], np.nan)
            self.priors = np.vstack([*np.array(rule.segments.priors)[order], self.priors])
            self._shifts = np.vstack([*np.array(rule.segments.shifts)[order], self._shifts])

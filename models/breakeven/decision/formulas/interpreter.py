"""Runs compiled cost formulas on a stack machine, record by record. NaN is a missing value, and spreads."""

import math
from enum import IntEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Floats
from breakeven._base.jit import kernel, step

MAX_COST = 1e100  # so that sums of costs stay finite


class Op(IntEnum):
    """An operation of the stack machine. A test gives 1 or 0, and any number but 0 counts as true.

    The order matters: the interpreter tells the groups apart by comparing with the last of each.
    """

    # These push a value: the instruction's `number`, or the record's column `target`.
    NUMBER = auto()
    FIELD = auto()

    # This ends a formula, and writes its value to the cell `target` of the flattened cost matrix.
    STORE = auto()

    # These replace one value.
    NEGATE = auto()
    NOT = auto()
    MISSING = auto()
    ABS = auto()
    LOG = auto()
    EXP = auto()
    SQRT = auto()

    # These replace two values by one.
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    MIN = auto()
    MAX = auto()
    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    AND = auto()
    OR = auto()

    # This replaces three values by one. They were pushed in the order: value if true, value if false, test.
    SELECT = auto()


INSTRUCTION = np.dtype([("op", "i8"), ("number", "f8"), ("target", "u8")], align=True)
Program = NDArray[Any]  # of INSTRUCTION


@step
def _truth_value(holds: bool) -> float:
    return 1.0 if holds else 0.0


@step
def _apply_unary(op: int, x: float) -> float:
    if op == Op.MISSING:
        return _truth_value(math.isnan(x))
    if math.isnan(x):
        return x
    if op == Op.NEGATE:
        return -x
    if op == Op.NOT:
        return _truth_value(x == 0)
    if op == Op.ABS:
        return abs(x)
    if op == Op.LOG:
        return math.log(x)
    if op == Op.EXP:
        return math.exp(x)
    return math.sqrt(x)


@step
def _apply_binary(op: int, x: float, y: float) -> float:
    # One side can settle AND and OR, even if the other is missing. `abs(x) > 0` is false for NaN, unlike `x != 0`.
    if op == Op.AND and (x == 0 or y == 0):
        return 0.0
    if op == Op.OR and (abs(x) > 0 or abs(y) > 0):
        return 1.0
    if math.isnan(x) or math.isnan(y):
        return math.nan
    if op == Op.ADD:
        return x + y
    if op == Op.MULTIPLY:
        return x * y
    if op == Op.SUBTRACT:
        return x - y
    if op == Op.DIVIDE:
        return x / y
    if op == Op.POWER:
        return math.pow(x, y)
    if op == Op.MIN:
        return min(x, y)
    if op == Op.MAX:
        return max(x, y)
    if op == Op.LESS:
        return _truth_value(x < y)
    if op == Op.AT_MOST:
        return _truth_value(x <= y)
    if op == Op.EQUAL:
        return _truth_value(x == y)
    # What is left is an AND of two true values, or an OR of two false ones.
    return _truth_value(op == Op.AND)


@step
def _run_program(program: Program, rows: Floats, fixed_cells: Floats, stack: Floats, cells: Floats) -> None:
    """Fills `cells` (rows, cells). The top of the stack is kept in `top`, and the rest in `stack[:height]`."""
    for row in range(len(rows)):
        for cell in range(len(fixed_cells)):
            cells[row, cell] = fixed_cells[cell]
        height = 0
        top = 0.0
        for instruction in program:
            op = instruction["op"]
            if op <= Op.FIELD:
                stack[height] = top
                height += 1
                top = instruction["number"] if op == Op.NUMBER else rows[row, instruction["target"]]
            elif op == Op.STORE:
                cells[row, instruction["target"]] = top if abs(top) <= MAX_COST else math.nan
                height = 0
            elif op <= Op.SQRT:
                top = _apply_unary(op, top)
            elif op <= Op.OR:
                height -= 1
                top = _apply_binary(op, stack[height], top)
            else:
                height -= 2
                if not math.isnan(top):  # a missing test selects a missing value
                    top = stack[height] if top != 0 else stack[height + 1]


@kernel
def compute_costs(rows: Floats, fixed_costs: Floats, program: Program) -> Floats:
    """Each record's cost matrix, as (rows, actions, classes).

    It is `fixed_costs` (actions, classes) but for the cells that `program` stores. A formula whose value is missing or
    beyond `MAX_COST` gives NaN.
    """
    cells = np.empty((len(rows), fixed_costs.size))
    stack = np.empty(len(program))
    _run_program(program, rows, fixed_costs.ravel(), stack, cells)
    return cells.reshape((len(rows), *fixed_costs.shape))

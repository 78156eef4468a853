"""Runs compiled cost formulas on a stack, record by record. NaN is a missing value, and spreads."""

import math
from enum import IntEnum

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.jit import kernel, step

MAX_COST = 1e100  # so that sums of costs stay finite

# Grouped by what they take from the stack: nothing, one value, two, or three.
Op = IntEnum(
    "Op",
    "NUMBER FIELD STORE NEGATE NOT MISSING ABS LOG EXP SQRT "
    "ADD SUBTRACT MULTIPLY DIVIDE POWER MIN MAX LESS AT_MOST EQUAL AND OR SELECT",
)
STEP = np.dtype([("op", "i8"), ("number", "f8"), ("place", "u8")], align=True)


@step
def _of_one(op: int, x: float) -> float:
    if op == Op.MISSING:
        return 1.0 if math.isnan(x) else 0.0
    if math.isnan(x):
        return x
    if op == Op.NEGATE:
        return -x
    if op == Op.NOT:
        return 1.0 if x == 0 else 0.0
    if op == Op.ABS:
        return abs(x)
    if op == Op.LOG:
        return math.log(x)
    return math.exp(x) if op == Op.EXP else math.sqrt(x)


@step
def _of_two(op: int, x: float, y: float) -> float:
    if op == Op.AND and (x == 0 or y == 0):  # one side can settle these two, whatever the other is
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
    if op == Op.MIN or op == Op.MAX:
        return min(x, y) if op == Op.MIN else max(x, y)
    holds = x < y if op == Op.LESS else x <= y if op == Op.AT_MOST else x == y if op == Op.EQUAL else op == Op.AND
    return 1.0 if holds else 0.0


@step
def _run(program: np.ndarray, rows: Floats, fixed: Floats, stack: Floats, cells: Floats) -> None:
    for r in range(len(rows)):
        for cell in range(len(fixed)):
            cells[r, cell] = fixed[cell]
        below, top = 0, 0.0  # the top of the stack is kept apart from the rest
        for each in program:
            op = each["op"]
            if op <= Op.FIELD:
                stack[below], below = top, below + 1
                top = each["number"] if op == Op.NUMBER else rows[r, each["place"]]
            elif op == Op.STORE:
                cells[r, each["place"]], below = top if abs(top) <= MAX_COST else math.nan, 0
            elif op <= Op.SQRT:
                top = _of_one(op, top)
            elif op <= Op.OR:
                below -= 1
                top = _of_two(op, stack[below], top)
            else:
                below -= 2
                top = top if math.isnan(top) else stack[below] if top != 0 else stack[below + 1]


@kernel
def costs_of(rows: Floats, fixed: Floats, program: np.ndarray) -> Floats:
    """(rows, actions, classes): the `fixed` matrix, with the cells that `program` stores; NaN if not finite."""
    cells = np.empty((len(rows), fixed.size))
    _run(program, rows, fixed.ravel(), np.empty(len(program)), cells)
    return cells.reshape((len(rows), *fixed.shape))

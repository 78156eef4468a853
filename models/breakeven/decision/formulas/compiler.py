"""A formula's tree -> steps for the interpreter. Only what is listed here can stand in a formula."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from breakeven.decision.formulas.interpreter import MAX_COST, Op
from breakeven.decision.formulas.parser import Formula, literal_of
from breakeven.errors import quote, suggestion
from breakeven.model.form import Feature
from breakeven.model.values import Reader
from breakeven.tables.spelling import key_of

MAX_STEPS = 1500

_OPERATORS: dict[type[ast.AST], Op] = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUBTRACT,
    ast.Mult: Op.MULTIPLY,
    ast.Div: Op.DIVIDE,
    ast.Pow: Op.POWER,
    ast.And: Op.AND,
    ast.Or: Op.OR,
    ast.USub: Op.NEGATE,
    ast.Not: Op.NOT,
}
_COMPARISONS: dict[type[ast.AST], tuple[Op, ...]] = {
    ast.Lt: (Op.LESS,),
    ast.LtE: (Op.AT_MOST,),
    ast.Gt: (Op.AT_MOST, Op.NOT),
    ast.GtE: (Op.LESS, Op.NOT),
    ast.Eq: (Op.EQUAL,),
    ast.NotEq: (Op.EQUAL, Op.NOT),
}
_FUNCTIONS = {op.name.lower(): op for op in (Op.MIN, Op.MAX, Op.ABS, Op.LOG, Op.EXP, Op.SQRT, Op.MISSING)}
_ALLOWED = "A formula has + - * / **, comparisons, and, or, not, in, if-else, and " + ", ".join(_FUNCTIONS) + "."


class Step(NamedTuple):
    """A NUMBER step with a `field` stands for `value` as that field's reader would read it."""

    op: Op
    field: Feature | None = None
    value: str | float = 0.0


def steps_of(formula: Formula, feature_named: Callable[[ast.Name], Feature]) -> list[Step]:
    steps = []
    for step in _Compiler(formula, feature_named).number(formula.tree):
        steps.append(step)
        if len(steps) > MAX_STEPS:  # a chained comparison repeats its middle, so nested ones could double
            raise formula.mistake(0, f"a formula takes at most {MAX_STEPS:,} steps.")
    return steps


def guess_feature(name: str, formulas: Iterable[Formula]) -> Feature:
    """For a field that no data describes: a category if it is compared with text, a flag if it is a test."""

    def is_it(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and key_of(node.id) == key_of(name)

    literals: list[object] = []
    for node in (node for formula in formulas for node in ast.walk(formula.tree)):
        match node:
            case ast.Compare() if any(map(is_it, sides := [node.left, *node.comparators])):
                literals += [literal_of(each) for side in sides for each in getattr(side, "elts", [side])]
            case ast.IfExp(test=test) | ast.UnaryOp(op=ast.Not(), operand=test) if is_it(test):
                literals.append(True)
            case ast.BoolOp() if any(map(is_it, node.values)):
                literals.append(True)
    kinds = set(map(type, literals))
    return Feature(name, "category") if str in kinds else Feature(name, "number", flag=bool in kinds)


class _Compiler:
    def __init__(self, formula: Formula, feature_named: Callable[[ast.Name], Feature]) -> None:
        self._mistake = formula.mistake
        self._feature_named = feature_named

    def number(self, node: ast.expr) -> Iterator[Step]:
        """Steps that leave one number on the stack. A test gives 1 or 0."""
        match node:
            case _ if (value := literal_of(node)) is not None:
                if isinstance(value, str):
                    raise self._mistake(
                        node, f"{quote(value)} is no usable number. Text can only be compared with a field."
                    )
                if not abs(value) <= MAX_COST:
                    raise self._mistake(node, f"this is no usable number. The largest is {MAX_COST:g}.")
                yield Step(Op.NUMBER, value=float(value))
            case ast.Name():
                yield from self._field_as_number(node)
            case ast.UnaryOp(op=ast.UAdd()):
                yield from self.number(node.operand)
            case ast.UnaryOp() if type(node.op) in _OPERATORS:
                yield from self.number(node.operand)
                yield Step(_OPERATORS[type(node.op)])
            case ast.BinOp() if type(node.op) in _OPERATORS:
                yield from _joined(map(self.number, [node.left, node.right]), _OPERATORS[type(node.op)])
            case ast.BoolOp():
                yield from _joined(map(self.number, node.values), _OPERATORS[type(node.op)])
            case ast.Compare():
                yield from _joined(map(self._test, [node.left, *node.comparators], node.ops, node.comparators), Op.AND)
            case ast.IfExp():
                for part in (node.body, node.orelse, node.test):
                    yield from self.number(part)
                yield Step(Op.SELECT)
            case ast.Call(func=ast.Name() as function, keywords=[]):
                yield from self._call(function, node.args)
            case _:
                raise self._mistake(node, f"this is not allowed. {_ALLOWED}")

    def _field(self, node: ast.expr) -> Feature | None:
        return self._feature_named(node) if isinstance(node, ast.Name) and literal_of(node) is None else None

    def _field_as_number(self, node: ast.Name) -> Iterator[Step]:
        field = self._feature_named(node)
        yield Step(Op.FIELD, field)
        if field.type == "category" and field.flag:
            yield from (Step(Op.NUMBER, field, True), Step(Op.EQUAL))
        elif field.type != "number":
            example = '== "DE"' if field.type == "category" else '> "2026-01-31"'
            raise self._mistake(
                node, f"{quote(field.name)} is a {field.type}. Compare it with a value, as in {example}."
            )

    def _call(self, function: ast.Name, arguments: list[ast.expr]) -> Iterator[Step]:
        if (op := _FUNCTIONS.get(function.id.lower())) is None:
            raise self._mistake(function, f"{quote(function.id)} is no function. {suggestion(function.id, _FUNCTIONS)}")
        takes_many = op in (Op.MIN, Op.MAX)
        if not arguments or takes_many != (len(arguments) > 1):
            raise self._mistake(function, f"{function.id} takes {'two values or more' if takes_many else 'one value'}.")
        if op == Op.MISSING and (field := self._field(arguments[0])):
            yield Step(Op.FIELD, field)
        else:
            yield from _joined(map(self.number, arguments), op)
        if not takes_many:
            yield Step(op)

    def _test(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Iterator[Step]:
        if isinstance(operator, ast.In | ast.NotIn) and (choices := getattr(right, "elts", None)):
            yield from _joined((self._test(left, ast.Eq(), choice) for choice in choices), Op.OR)
            yield from [Step(Op.NOT)] * isinstance(operator, ast.NotIn)
            return
        if (ops := _COMPARISONS.get(type(operator))) is None:
            raise self._mistake(right, 'compare with == != < <= > >=, or as in country in ["DE", "AT"].')
        for side, other in ((left, right), (right, left)):
            if (field := self._field(side)) and literal_of(other) is not None:
                if field.type == "category" and Op.EQUAL not in ops:
                    raise self._mistake(side, f"{quote(field.name)} is a category, and has no order. Use == or in.")
                yield Step(Op.FIELD, field)
            elif (field := self._field(other)) and (value := literal_of(side)) is not None:
                try:
                    Reader(field).read(value)
                except ValueError as expected:
                    raise self._mistake(
                        side, f"{quote(field.name)} holds {expected}, and not {quote(value)}."
                    ) from None
                yield Step(Op.NUMBER, field, value)
            else:
                yield from self.number(side)
        yield from map(Step, ops)


def _joined(operands: Iterable[Iterator[Step]], op: Op) -> Iterator[Step]:
    for place, operand in enumerate(operands):
        yield from operand
        if place:
            yield Step(op)

"""Compiles a formula's syntax tree to steps for the interpreter. Only what is listed here can stand in a formula."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from breakeven.decision.formulas.interpreter import MAX_COST, Op
from breakeven.decision.formulas.parser import Formula, literal_of
from breakeven.errors import clip, quote, suggestion
from breakeven.model.form import Feature
from breakeven.model.values import FeatureReader
from breakeven.tables.spelling import key_of

# A chained comparison repeats its middle operand, so nesting them could double the steps at each level.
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
_FUNCTIONS = {
    "min": Op.MIN,
    "max": Op.MAX,
    "abs": Op.ABS,
    "log": Op.LOG,
    "exp": Op.EXP,
    "sqrt": Op.SQRT,
    "missing": Op.MISSING,
}
_WHAT_IS_ALLOWED = f"A formula has + - * / **, comparisons, and, or, not, in, if-else, and {', '.join(_FUNCTIONS)}."


class Step(NamedTuple):
    """One operation of a compiled formula, before its field has been given a column.

    A FIELD step pushes `field`. A NUMBER step pushes `value`; if it has a `field`, then as that field's reader would
    read it, such as a category's code.
    """

    op: Op
    field: Feature | None = None
    value: str | float = 0.0


def compile_formula(formula: Formula, resolve_field: Callable[[ast.Name], Feature]) -> list[Step]:
    """Compiles a formula to steps in postfix order. `resolve_field` gives the feature for a name in it, or raises."""
    steps = []
    for step in _Compiler(formula, resolve_field).compile_expression(formula.tree):
        steps.append(step)
        if len(steps) > MAX_STEPS:
            raise formula.error_at(0, f"a formula takes at most {MAX_STEPS:,} steps.", parts={"limit": MAX_STEPS})
    return steps


def guess_feature(name: str, formulas: Iterable[Formula]) -> Feature:
    """Guesses the type of a field that no data describes, from how the formulas use it.

    It is a category if it is compared with text, a flag if it is used as a truth value, and otherwise a number.
    """

    def is_the_field(node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and key_of(node.id) == key_of(name)

    is_flag = False
    for formula in formulas:
        for node in ast.walk(formula.tree):
            if any(is_the_field(operand) for operand in _truth_operands(node)):
                is_flag = True
            if isinstance(node, ast.Compare) and any(is_the_field(side) for side in _sides_of(node)):
                literals = _literals_compared_in(node)
                if any(isinstance(literal, str) for literal in literals):
                    return Feature(name, "category")
                if any(isinstance(literal, bool) for literal in literals):
                    is_flag = True
    return Feature(name, "number", flag=is_flag)


def _truth_operands(node: ast.AST) -> list[ast.expr]:
    """The operands that a node takes as true or false."""
    match node:
        case ast.IfExp():
            return [node.test]
        case ast.UnaryOp(op=ast.Not()):
            return [node.operand]
        case ast.BoolOp():
            return node.values
    return []


def _sides_of(comparison: ast.Compare) -> list[ast.expr]:
    return [comparison.left, *comparison.comparators]


def _items_of(node: ast.expr) -> list[ast.expr]:
    """The items of a list, tuple or set. Any other node has none."""
    return node.elts if isinstance(node, ast.List | ast.Tuple | ast.Set) else []


def _literals_compared_in(comparison: ast.Compare) -> list[str | float | None]:
    """The literal of each side of a comparison and of each item in its lists, with None for what is no literal."""
    literals = []
    for side in _sides_of(comparison):
        literals.append(literal_of(side))
        literals += [literal_of(item) for item in _items_of(side)]
    return literals


class _Compiler:
    """Compiles the nodes of one formula. Steps are yielded lazily, so that too long a formula is stopped early."""

    def __init__(self, formula: Formula, resolve_field: Callable[[ast.Name], Feature]) -> None:
        self._formula = formula
        self._resolve_field = resolve_field

    def compile_expression(self, node: ast.expr) -> Iterator[Step]:
        """Yields steps that leave one number on the stack. A test gives 1 or 0."""
        literal = literal_of(node)
        if literal is not None:
            yield self._compile_number(node, literal)
            return
        match node:
            case ast.Name():
                yield from self._compile_field(node)
            case ast.UnaryOp(op=ast.UAdd()):
                yield from self.compile_expression(node.operand)
            case ast.UnaryOp() if type(node.op) in _OPERATORS:
                yield from self.compile_expression(node.operand)
                yield Step(_OPERATORS[type(node.op)])
            case ast.BinOp() if type(node.op) in _OPERATORS:
                yield from self._compile_operation([node.left, node.right], _OPERATORS[type(node.op)])
            case ast.BoolOp():
                yield from self._compile_operation(node.values, _OPERATORS[type(node.op)])
            case ast.Compare():
                # `a < b < c` is `a < b and b < c`.
                comparisons = map(self._compile_comparison, _sides_of(node), node.ops, node.comparators)
                yield from _fold(comparisons, Op.AND)
            case ast.IfExp():
                for operand in (node.body, node.orelse, node.test):
                    yield from self.compile_expression(operand)
                yield Step(Op.SELECT)
            case ast.Call(func=ast.Name() as function, keywords=[]):
                yield from self._compile_call(function, node.args)
            case _:
                raise self._formula.error_at(node, "this is not allowed.", remedy=_WHAT_IS_ALLOWED)

    def _compile_operation(self, operands: list[ast.expr], op: Op) -> Iterator[Step]:
        return _fold((self.compile_expression(operand) for operand in operands), op)

    def _compile_number(self, node: ast.expr, literal: str | float) -> Step:
        if isinstance(literal, str):
            raise self._formula.error_at(
                node,
                f"{quote(literal)} is no usable number.",
                remedy="Text can only be compared with a field.",
                parts={"value": clip(literal)},
            )
        if abs(literal) > MAX_COST:
            raise self._formula.error_at(
                node, "this is no usable number.", remedy=f"The largest is {MAX_COST:g}.", parts={"limit": MAX_COST}
            )
        return Step(Op.NUMBER, value=float(literal))

    def _compile_field(self, node: ast.Name) -> Iterator[Step]:
        """Compiles a field that is used as a number. A category that is a flag gives 1 for yes and 0 for no."""
        field = self._resolve_field(node)
        yield Step(Op.FIELD, field)
        if field.type == "category" and field.flag:
            yield Step(Op.NUMBER, field, value=True)
            yield Step(Op.EQUAL)
        elif field.type != "number":
            example = '== "DE"' if field.type == "category" else '> "2026-01-31"'
            raise self._formula.error_at(
                node,
                f"{quote(field.name)} is a {field.type}.",
                remedy=f"Compare it with a value, as in {example}.",
                parts={"field": clip(field.name), "type": field.type},
            )

    def _compile_call(self, function: ast.Name, arguments: list[ast.expr]) -> Iterator[Step]:
        name = function.id
        parts = {"function": clip(name)}
        op = _FUNCTIONS.get(name.lower())
        if op is None:
            remedy = suggestion(name, _FUNCTIONS)
            raise self._formula.error_at(function, f"{quote(name)} is no function.", remedy=remedy, parts=parts)

        if op in (Op.MIN, Op.MAX):
            if len(arguments) < 2:
                raise self._formula.error_at(function, f"{name} takes two values or more.", parts=parts)
            yield from self._compile_operation(arguments, op)
            return

        if len(arguments) != 1:
            raise self._formula.error_at(function, f"{name} takes one value.", parts=parts)
        (argument,) = arguments
        # Only `missing` takes a field of any type.
        field = self._field_at(argument) if op == Op.MISSING else None
        if field is None:
            yield from self.compile_expression(argument)
        else:
            yield Step(Op.FIELD, field)
        yield Step(op)

    def _compile_comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Iterator[Step]:
        choices = _items_of(right)
        if isinstance(operator, ast.In | ast.NotIn) and choices:
            yield from _fold((self._compile_comparison(left, ast.Eq(), choice) for choice in choices), Op.OR)
            if isinstance(operator, ast.NotIn):
                yield Step(Op.NOT)
            return

        ops = _COMPARISONS.get(type(operator))
        if ops is None:
            raise self._formula.error_at(right, 'compare with == != < <= > >=, or as in country in ["DE", "AT"].')
        needs_order = Op.EQUAL not in ops
        yield from self._compile_side(left, right, needs_order=needs_order)
        yield from self._compile_side(right, left, needs_order=needs_order)
        for op in ops:
            yield Step(op)

    def _compile_side(self, side: ast.expr, other_side: ast.expr, *, needs_order: bool) -> Iterator[Step]:
        """Compiles one side of a comparison. A field and a literal are compared in the field's own type."""
        field = self._field_at(side)
        if field is not None and literal_of(other_side) is not None:
            if field.type == "category" and needs_order:
                raise self._formula.error_at(
                    side,
                    f"{quote(field.name)} is a category, and has no order.",
                    remedy="Use == or in.",
                    parts={"field": clip(field.name)},
                )
            yield Step(Op.FIELD, field)
            return

        other_field = self._field_at(other_side)
        literal = literal_of(side)
        if other_field is not None and literal is not None:
            self._check_field_can_hold(other_field, literal, side)
            yield Step(Op.NUMBER, other_field, literal)
            return

        yield from self.compile_expression(side)

    def _check_field_can_hold(self, field: Feature, literal: str | float, node: ast.expr) -> None:
        try:
            FeatureReader(field).read_constant(literal)
        except ValueError as expected:
            raise self._formula.error_at(
                node,
                f"{quote(field.name)} holds {expected}, and not {quote(literal)}.",
                parts={"field": clip(field.name), "value": clip(literal)},
            ) from None

    def _field_at(self, node: ast.expr) -> Feature | None:
        """The field that a node names, or None if it is anything else, `true` and `false` included."""
        if isinstance(node, ast.Name) and literal_of(node) is None:
            return self._resolve_field(node)
        return None


def _fold(operands: Iterable[Iterator[Step]], op: Op) -> Iterator[Step]:
    """Joins the operands' steps with a binary operation, from left to right."""
    for index, operand in enumerate(operands):
        yield from operand
        if index > 0:
            yield Step(op)

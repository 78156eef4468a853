"""A cost formula's text -> its syntax tree. The syntax is Python's, and nothing is ever evaluated by Python."""

import ast
import re

from breakeven.errors import InvalidInput, quote

MAX_LENGTH = 1000
MAX_DEPTH = 50

_QUOTED_OR_MARKED = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|[#`\\^]""")
_CONSTANTS = {"true": True, "false": False}
_SYNTAX = 'Write arithmetic, comparisons such as country == "DE", and choices as "A if TEST else B".'


class Formula:
    """`at` points to the formula in the request."""

    def __init__(self, text: str, *, at: str = "") -> None:
        self.text, self.at = text, at
        if len(text) > MAX_LENGTH:
            raise self.mistake(MAX_LENGTH, f"a formula has at most {MAX_LENGTH:,} characters.")
        self._quoted_names: dict[int, str] = {}
        # Each replacement keeps the length, so that positions stay true.
        self._source = _QUOTED_OR_MARKED.sub(self._as_python, re.sub(r"\s", " ", text))
        self._indent = len(self._source) - len(self._source.lstrip())
        try:
            self.tree = ast.parse(self._source.lstrip(), mode="eval").body
        except SyntaxError as error:
            position = self._indent + error.offset - 1 if error.offset else len(text)
            raise self.mistake(position, f"this cannot be read. {_SYNTAX}") from None
        except (ValueError, RecursionError, MemoryError):
            raise self.mistake(0, f"this cannot be read. {_SYNTAX}") from None
        self._settle(self.tree, 1)

    def mistake(self, where: ast.expr | int, detail: str) -> InvalidInput:
        position = where if isinstance(where, int) else self._position(where)
        return InvalidInput(
            "invalid_formula", f"In the formula {quote(self.text)}, at position {position + 1}: {detail}", at=self.at
        )

    def _as_python(self, match: re.Match[str]) -> str:
        if match[0] in "#`\\^":
            hint = "a power as x ** 2" if match[0] == "^" else "a name as `loan amount`"
            raise self.mistake(match.start(), f"{quote(match[0])} has no meaning here. Write {hint}.")
        if match[1] is None:
            return match[0]
        self._quoted_names[match.start()] = match[1]
        return "_" * len(match[0])

    def _position(self, node: ast.expr) -> int:
        """Python counts bytes."""
        return self._indent + len(self._source.lstrip().encode()[: node.col_offset].decode())

    def _settle(self, node: ast.expr, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.mistake(node, f"a formula is nested at most {MAX_DEPTH} deep.")
        if isinstance(node, ast.Name) and len(quoted := self._quoted_names.get(self._position(node), "")) + 2 == len(
            node.id
        ):
            node.id = quoted or node.id
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self._settle(child, depth + 1)


def literal_of(node: ast.expr) -> str | float | None:
    """The text, number, true or false that `node` spells out, if it does."""
    if isinstance(node, ast.Name):
        return _CONSTANTS.get(node.id)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -value if isinstance(value := literal_of(node.operand), int | float) else None
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float) else None

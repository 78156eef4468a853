"""Parses a cost formula's text into a syntax tree. The syntax is Python's, but Python never evaluates any of it."""

import ast
import re

from breakeven.errors import InvalidInput, Parts, clip, quote
from breakeven.tables.nesting import dotted

MAX_LENGTH = 1000
MAX_DEPTH = 50

# Python would read these as a comment, a line continuation and an exclusive or. A backtick is stray unless paired.
_STRAY_CHARACTERS = ("#", "\\", "^", "`")
_SPECIAL_TEXT = re.compile(r"""'[^']*'|"[^"]*"|`(?P<name>[^`]*)`|[#`\\^]""")
_CONSTANTS = {"true": True, "false": False}
_SYNTAX_REMEDY = 'Write arithmetic, comparisons such as country == "DE", and choices as "A if TEST else B".'


class Formula:
    """A parsed formula: its `text`, its syntax `tree`, and `at`, the JSON Pointer to it in the request.

    A field's name may stand in backticks. Python's parser is given an identifier of the same length in its place, so
    that positions stay true, and the name is then put back in the tree.
    """

    def __init__(self, text: str, *, at: str = "") -> None:
        self.text = text
        self.at = at
        if len(text) > MAX_LENGTH:
            raise self.error_at(
                MAX_LENGTH, f"a formula has at most {MAX_LENGTH:,} characters.", parts={"limit": MAX_LENGTH}
            )

        self._backticked_names: dict[int, str] = {}  # by position in the text
        on_one_line = re.sub(r"\s", " ", text)
        indented_source = _SPECIAL_TEXT.sub(self._rewrite_for_python, on_one_line)
        self._source = indented_source.lstrip()
        self._indent = len(indented_source) - len(self._source)
        self.tree = self._parse()
        self._restore_names_and_check_depth(self.tree, depth=1)
        self.tree = _JoinDottedNames().visit(self.tree)

    def error_at(
        self, where: ast.expr | int, cause: str, *, remedy: str = "", parts: Parts | None = None
    ) -> InvalidInput:
        """The error for a mistake at a node of the tree, or at an index of the text."""
        index = where if isinstance(where, int) else self._index_of(where)
        position = index + 1
        all_parts: dict[str, object] = {"formula": clip(self.text), "position": position}
        if parts is not None:
            all_parts.update(parts)
        return InvalidInput(
            "invalid_formula",
            f"In the formula {quote(self.text)}, at position {position}: {cause}",
            remedy=remedy,
            parts=all_parts,
            at=self.at,
        )

    def _rewrite_for_python(self, match: re.Match[str]) -> str:
        """What Python is given for a string literal or a name in backticks. A stray character is an error."""
        matched = match.group()
        if matched in _STRAY_CHARACTERS:
            hint = "a power as x ** 2" if matched == "^" else "a name as `loan amount`"
            raise self.error_at(
                match.start(),
                f"{quote(matched)} has no meaning here.",
                remedy=f"Write {hint}.",
                parts={"value": matched},
            )
        if match["name"] is None:
            return matched
        self._backticked_names[match.start()] = match["name"]
        return "_" * len(matched)

    def _parse(self) -> ast.expr:
        try:
            return ast.parse(self._source, mode="eval").body
        except SyntaxError as error:
            index = self._indent + error.offset - 1 if error.offset else len(self.text)
        except (ValueError, RecursionError, MemoryError):
            index = 0
        raise self.error_at(index, "this cannot be read.", remedy=_SYNTAX_REMEDY)

    def _index_of(self, node: ast.expr) -> int:
        """The index in the text at which a node starts. Python's own offset counts bytes, not characters."""
        text_before = self._source.encode()[: node.col_offset].decode()
        return self._indent + len(text_before)

    def _restore_names_and_check_depth(self, node: ast.expr, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.error_at(node, f"a formula is nested at most {MAX_DEPTH} deep.", parts={"limit": MAX_DEPTH})
        if isinstance(node, ast.Name):
            name = self._backticked_names.get(self._index_of(node))
            # The identifier is longer if letters follow the closing backtick, and is then left as it is.
            if name and len(node.id) == len(f"`{name}`"):
                node.id = name
        if isinstance(node, ast.Attribute) and node.attr.strip("_") == "" and self._backticked_names:
            raise self.error_at(node, "backticks go around a whole dotted name.", remedy="Write it as `card.is new`.")
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self._restore_names_and_check_depth(child, depth + 1)


class _JoinDottedNames(ast.NodeTransformer):
    """Makes one name of `card.country`, which Python reads as an attribute."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        parent = self.visit(node.value)
        if not isinstance(parent, ast.Name):
            return node
        return ast.copy_location(ast.Name(dotted(parent.id, node.attr), ast.Load()), node)


def literal_of(node: ast.expr) -> str | float | None:
    """The text, number, true or false that a node spells out, or None if it is anything else."""
    if isinstance(node, ast.Name):
        return _CONSTANTS.get(node.id)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        operand = literal_of(node.operand)
        return -operand if isinstance(operand, int | float) else None
    if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float):
        return node.value
    return None

"""Keeps text in a CSV or TSV file from being run as a formula, in a way that reading undoes.

Writing puts an apostrophe before a formula, and reading takes it off. A formula that has apostrophes before it already
gets one more, so that no two texts are written alike. Any other text that starts with an apostrophe is left alone.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from breakeven._base.lazy_imports import pl

# Text that a spreadsheet would run as a formula. A signed number, such as -1.5e-3, is not.
# The console's `labelling/sheet.js` has the same pattern.
_FORMULA = "|".join(
    [
        r"\s*[=@]",
        r"[\t\r]",
        r"\s*[-+].*[^0-9.,eE+-]",  # a sign, and then something that no number has
        r"\s*[-+].*[0-9.][-+]",  # a sum, such as -1+2
    ]
)
_NEEDS_ESCAPE = f"(?s)^'*(?:{_FORMULA})"
_IS_ESCAPED = f"(?s)^'+(?:{_FORMULA})"


def escape_formula(text: str) -> str:
    """One text as it is written to a file."""
    return f"'{text}" if re.match(_NEEDS_ESCAPE, text) else text


def unescape_formula(text: str) -> str:
    """The text that is written to a file as this one."""
    return text[1:] if re.match(_IS_ESCAPED, text) else text


def escape_formulas(column: pl.Series) -> pl.Series:
    """The column as it is written to a file."""
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    if column.dtype != pl.String:
        return column
    needs_escape = column.str.contains(_NEEDS_ESCAPE)
    if not needs_escape.any():
        return column
    return ("'" + column).zip_with(needs_escape.fill_null(False), column)


def unescape_formulas(column: pl.Series) -> pl.Series:
    """The column that `escape_formulas` would write as this one."""
    if column.dtype != pl.String or not column.str.starts_with("'").any():
        return column
    is_escaped = column.str.contains(_IS_ESCAPED)
    return column.str.slice(1).zip_with(is_escaped.fill_null(False), column)


def unescape_table(header: Sequence[str], frame: pl.DataFrame) -> tuple[list[str], pl.DataFrame]:
    """A file's header and cells, without the apostrophes that writing put there."""
    names = unescape_formulas(pl.Series(header, dtype=pl.String)).to_list()
    return names, pl.DataFrame([unescape_formulas(column) for column in frame.get_columns()])

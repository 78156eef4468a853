"""A pandas frame's named index, which is read only where the caller names it as a column.

An index often holds ids or personal data, so it never leaves the caller's process unasked.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from breakeven.errors import InvalidInput, Notice, clip, quote
from breakeven.tables.raw import find_column
from breakeven.tables.sources import is_pandas

_RESET_INDEX = "Make it a column with frame.reset_index()."


def with_index_columns(rows: Any, wanted: Iterable[str]) -> Any:
    """`rows`, with a column for each level of its index that `wanted` names. Anything but a pandas frame stays."""
    wanted = list(wanted)
    levels = [name for name in _index_names(rows) if find_column(name, wanted) is not None]
    return rows.reset_index(levels) if levels else rows


def index_warnings(rows: Any) -> list[Notice]:
    """A warning for each named level of the index, which is left out."""
    return [
        Notice(
            "index_not_sent",
            f"The frame's index {quote(name)} was not sent.",
            remedy=_RESET_INDEX,
            parts={"column": clip(name)},
        )
        for name in _index_names(rows)
    ]


@contextmanager
def advising_on_index(rows: Any) -> Iterator[None]:
    """Gives the right remedy to an error about a column that is absent because it is the index of `rows`."""
    try:
        yield
    except InvalidInput as error:
        columns = error.parts.get("columns", []) if error.code == "absent_feature" else [error.parts.get("column", "")]
        names = [name for name in _index_names(rows) if find_column(name, columns) is not None]
        if not names:
            raise
        remedy = f"{quote(names[0])} is the frame's index, which is not sent. {_RESET_INDEX}"
        at = error.faults[0].pointer
        raise InvalidInput(error.code, error.cause, remedy=remedy, parts=error.parts, at=at) from None


def _index_names(rows: Any) -> list[str]:
    """The names in a pandas frame's index that no column has."""
    if not is_pandas(rows):
        return []
    return [name for name in rows.index.names if isinstance(name, str) and find_column(name, rows.columns) is None]

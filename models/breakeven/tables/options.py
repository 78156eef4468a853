"""What a user can say about a file, and the limits on one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from breakeven.errors import TooLarge

ColumnType = Literal["number", "category", "datetime", "text"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
Quoting = Literal["doubled", "backslash", "none"]

STRING_TYPES = ("category", "text")  # the types whose cells stay strings
DECIMAL_MARKS: dict[str, DecimalMark] = {"point": ".", "comma": ",", ".": ".", ",": ","}  # by what a user may write

MAX_COLUMNS = 2_000
MAX_NAME_LENGTH = 300
UNPACKED_MULTIPLE = 4  # of the limit on a file, for formats that are meant to be compressed

_MIN_CELLS_PER_ROW = 20  # a row takes about as much memory as so many cells, however narrow it is


def split_types(text: str) -> list[str]:
    """The entries of `COLUMN:TYPE,...`. Only a comma after a type parts them, so that a name may hold one."""
    entries = re.split(r"(?:(?<=:number)|(?<=:category)|(?<=:datetime)|(?<=:text))\s*,+", text)
    return [entry.strip() for entry in entries if entry.strip()]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file: what it leaves open, and how large it may be."""

    types: Mapping[str, ColumnType] = field(default_factory=dict)
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()  # more words that stand for no value
    delimiter: str | None = None  # one character
    quoting: Quoting | None = None
    header_row: int | None = None  # a line or a sheet row; 0 if there is no header
    column_names: tuple[str, ...] = ()
    skip_footer: int | None = None
    max_bytes: int = 2**30
    max_cells: int = 200_000_000
    needed_fields: tuple[str, ...] = ()  # what a policy reads. It settles where in JSON the records and fields are
    reports_bad_rows: bool = False  # a line that is no row is then left empty, and listed in `RawTable.faults`

    # For a part of a larger file: the decimal mark or date order that the whole file shows for each column, by the
    # column's key; and where the part starts.
    known_spellings: Mapping[str, Any] = field(default_factory=dict)
    lines_before: int = 0

    def check_shape(self, rows: int, columns: int) -> None:
        """Refuses a table with too many columns or cells. `rows` may be only those that were read so far."""
        if columns > MAX_COLUMNS:
            raise TooLarge(
                "too_many_columns",
                f"The table has {columns:,} columns.",
                remedy=f"Send at most {MAX_COLUMNS:,}.",
                parts={"columns": columns, "limit": MAX_COLUMNS},
            )
        max_rows = self.max_cells // max(columns, _MIN_CELLS_PER_ROW)
        if rows > max_rows:
            raise TooLarge(
                "too_many_rows",
                f"The table has {rows:,} rows or more of {columns:,} columns.",
                remedy=f"Send at most {max_rows:,} at a time.",
                parts={"rows": rows, "columns": columns, "limit": max_rows},
            )

    def check_unpacked(self, size_bytes: int) -> None:
        """Refuses a Parquet or Arrow file whose values take too much memory. The size may be that of some of them."""
        limit = UNPACKED_MULTIPLE * self.max_bytes
        if size_bytes > limit:
            raise TooLarge(
                "too_large",
                f"The file unpacks to more than {limit:,} bytes.",
                remedy="Send fewer rows, or leave out the columns of long text.",
                parts={"limit": limit},
            )

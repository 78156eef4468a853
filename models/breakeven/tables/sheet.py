"""The process that `workbook.py` starts: a line of JSON and a workbook in, one sheet out as CSV."""

import json
import sys
from contextlib import suppress
from typing import Literal

import fastexcel
import polars as pl

from breakeven.errors import BreakevenError, InvalidInput, quote, quote_all, status_of
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import find_column
from breakeven.tables.workbook import REFUSED


def sheet_as_text(data: bytes, options: ReadOptions) -> pl.DataFrame:
    """The cells of one sheet, header included, as text.

    fastexcel's own text rounds numbers to nine places, so the sheet is read again as numbers; and a third time as
    truth values, which shows which cells are numbers.
    """
    book = fastexcel.read_excel(data)
    name = _choose_sheet(book, options.sheet)

    def read_as(dtype: Literal["string", "float", "boolean"]) -> pl.DataFrame:
        sheet = book.load_sheet(name, header_row=None, dtypes=dtype)
        options.check_shape(sheet.height - 1, sheet.width)
        return sheet.to_polars()

    columns = []
    for text, number, truth in zip(read_as("string"), read_as("float"), read_as("boolean"), strict=True):
        is_number = truth.is_not_null() & ~text.is_in(["true", "false"])  # text and dates have no truth value
        exact = number.cast(pl.String).str.strip_suffix(".0").str.replace(".", options.decimal or ".", literal=True)
        columns.append(exact.zip_with(is_number.fill_null(False), text))
    return pl.DataFrame(columns)


def _choose_sheet(book: fastexcel.ExcelReader, stated_name: str | None) -> str:
    """The sheet that the user named; or else the only one that is visible and not empty."""
    names = book.sheet_names
    if stated_name is not None:
        name = find_column(stated_name, names)
        if name is None:
            raise InvalidInput(
                "unknown_sheet",
                f"There is no sheet {quote(stated_name)}.",
                remedy=f"Name one of {quote_all(names)}.",
                parts={"value": stated_name, "sheets": names},
            )
        return name
    if len(names) == 1:
        return names[0]
    sheets = (book.load_sheet(name, header_row=None, n_rows=1, dtypes="string") for name in names)
    candidates = [sheet.name for sheet in sheets if sheet.width and sheet.visible == "visible"]
    if len(candidates) > 1:
        raise InvalidInput(
            "ambiguous_sheet",
            f"The workbook has the sheets {quote_all(candidates)}.",
            remedy="Name one with ?sheet=.",
            parts={"sheets": candidates},
        )
    return candidates[0] if candidates else names[0]


def _limit_resources(unpacked_bytes: int) -> None:
    """Caps this process, because the reader allocates the whole rectangle that cells span, however few they are."""
    try:
        import resource
    except ImportError:  # Windows has no such limits
        return
    limits = {
        resource.RLIMIT_DATA: 2**30 + 8 * unpacked_bytes,
        resource.RLIMIT_CPU: 30 + unpacked_bytes // 2**20,  # in seconds
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in limits.items():
        with suppress(ValueError, OSError):  # a lower limit is in force, or the system has none
            resource.setrlimit(kind, (limit, limit))


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    _limit_resources(request.pop("unpacked_bytes"))
    try:
        frame = sheet_as_text(sys.stdin.buffer.read(), ReadOptions(**request))
    except BreakevenError as error:
        refusal = {"code": error.code, "cause": error.cause, "remedy": error.remedy, "parts": error.parts}
        print(json.dumps({"status": status_of(error), **refusal}))
        sys.exit(REFUSED)
    frame.write_csv(sys.stdout.buffer, include_header=False)


if __name__ == "__main__":
    main()

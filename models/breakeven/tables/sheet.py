"""The process that `workbook.py` starts: a line of JSON and a workbook in, one sheet out as CSV."""

import json
import resource
import sys
from contextlib import suppress
from typing import Literal

import fastexcel
import polars as pl

from breakeven.errors import BreakevenError, InvalidInput, TooLarge, quote, quote_all
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import find_column
from breakeven.tables.workbook import REFUSED


def sheet_as_text(data: bytes, options: ReadOptions) -> pl.DataFrame:
    """fastexcel's own text rounds numbers to nine places, so they are read again as numbers."""
    book = fastexcel.read_excel(data)
    name = _chosen_sheet(book, options.sheet)

    def read(kind: Literal["string", "float", "boolean"]) -> pl.DataFrame:
        sheet = book.load_sheet(name, header_row=None, dtypes=kind)
        options.check_shape(sheet.height - 1, sheet.width)
        return sheet.to_polars()

    columns = []
    for text, value, truth in zip(read("string"), read("float"), read("boolean"), strict=True):
        is_number = truth.is_not_null() & ~text.is_in(["true", "false"])  # text and dates have no truth value
        exact = value.cast(pl.String).str.strip_suffix(".0").str.replace(".", options.decimal or ".", literal=True)
        columns.append(exact.zip_with(is_number.fill_null(False), text))
    return pl.DataFrame(columns)


def _chosen_sheet(book: fastexcel.ExcelReader, asked: str | None) -> str:
    names = book.sheet_names
    if asked is not None:
        if (name := find_column(asked, names)) is None:
            raise InvalidInput("unknown_sheet", f"There is no sheet {quote(asked)}. Name one of {quote_all(names)}.")
        return name
    if len(names) > 1:
        sheets = (book.load_sheet(name, header_row=None, n_rows=1, dtypes="string") for name in names)
        names = [sheet.name for sheet in sheets if sheet.width and sheet.visible == "visible"] or names[:1]
    if len(names) > 1:
        raise InvalidInput("ambiguous_sheet", f"The workbook has the sheets {quote_all(names)}. Name one with ?sheet=.")
    return names[0]


def _limit_resources(unpacked_bytes: int) -> None:
    """The reader allocates the whole rectangle that a sheet's cells span, however few they are."""
    limits = {
        resource.RLIMIT_DATA: 2**30 + 8 * unpacked_bytes,
        resource.RLIMIT_CPU: 30 + unpacked_bytes // 2**20,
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
        print(json.dumps({"code": error.code, "detail": error.detail, "is_too_large": isinstance(error, TooLarge)}))
        sys.exit(REFUSED)
    frame.write_csv(sys.stdout.buffer, include_header=False)


if __name__ == "__main__":
    main()

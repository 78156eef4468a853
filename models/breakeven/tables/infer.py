"""Decides each column's type from all of its cells."""

from __future__ import annotations

from collections.abc import Collection
from urllib.parse import quote as quote_for_url

import numpy as np

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, clip, clip_all, quote, quote_all
from breakeven.shapes import MAX_MISSING_WORDS
from breakeven.tables.cells import Cells
from breakeven.tables.find_notation import find_notations
from breakeven.tables.options import STRING_TYPES, ColumnType, ReadOptions
from breakeven.tables.raw import RawTable, empty_rows_warning
from breakeven.tables.sheet_errors import check_no_cell_failed
from breakeven.tables.spelling import MAX_TRUTH_SPELLINGS, TRUTH, as_text, key_of
from breakeven.tables.table import Table, column_named

# Codes, not amounts: a leading zero, or more digits than a float holds.
_CODE = r"^(?:0[0-9]+|[-+]?[0-9]{16,})$"
_ZERO_FRACTION = r"\.0+$"
_LONGEST_EXACT_WHOLE = 2.0**53
_DIVISION_BY_ZERO = "#DIV/0!"
# What a calculation leaves where it gives no number. However many there are, they are no categories.
_FAILED_CALCULATION = r"(?i)^(?:#(?:DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?|SPILL!|CALC!)|[-+]?inf(?:inity)?)$"
_YEAR = "(?:19|20)[0-9]{2}"
_DAY_OR_MONTH = r"(?:[0-9]{1,2}|\p{L}{3,10})"
_GAP = "[-_./ ]+"
# Quantities and times in spellings that are not read. A code such as C0012 matches none.
_LIKE_A_VALUE = "|".join(
    [
        r"^[-+]?[0-9][0-9., ]*[^\s0-9]{1,10}$",  # 12 kg
        r"^\D{0,5}[0-9]+(?:[., ][0-9]{3})*[.,][0-9]+(?:[^0-9.].{0,9})?$",  # R 12.50
        r"[0-9]:[0-5][0-9]\b",
        rf"^\W?{_YEAR}{_GAP}{_DAY_OR_MONTH}{_GAP}[0-9]{{1,2}}(?:\D|$)",  # 2026_03_31
        rf"^\W?[0-9]{{1,2}}{_GAP}{_DAY_OR_MONTH}{_GAP}{_YEAR}(?:\D|$)",  # 31 mars 2026
        rf"^{_YEAR}[- ]?[QWqw][0-9]{{1,2}}$|^[Qq][1-4][- ]{_YEAR}$",  # 2026Q1
        r"^(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)-[0-9]{2}$",  # Mar-26, which may be a day or a year
    ]
)
_SCREENED_CELLS = 100
_FEW_VALUES = 20  # a column with no more different values may well hold categories
_MAX_ADVISED_WORD_LENGTH = 100


def typed_table(raw: RawTable, options: ReadOptions) -> Table:
    """Reads each column as its stated type, or as the one that its cells show. Rows with no value are left out."""
    cells = Cells(raw, options)
    check_no_cell_failed(cells)
    stated_types = {column_named(name, raw.columns, at="/types"): kind for name, kind in options.types.items()}
    columns: dict[str, pl.Series] = {}
    warnings = list(raw.warnings)
    for name in _readable_columns(raw, stated_types, warnings):
        column_type = stated_types.get(name) or _infer_type(cells, name, warnings)
        if column_type in STRING_TYPES:
            columns[name] = _unify_yes_and_no(cells.categories(name), name, warnings)
        else:
            columns[name] = _read_every_cell(cells, name, column_type, warnings)
    notations = find_notations(cells, columns)
    has_value = pl.repeat(False, raw.rows, eager=True)
    for column in columns.values():
        has_value |= column.is_not_null()
    if not has_value.any():
        raise InvalidInput("empty_file", "The file has no rows with values.", remedy="Send a header and rows under it.")
    if not has_value.all():
        warnings.append(empty_rows_warning(raw.rows - int(has_value.sum())))
        columns = {name: column.filter(has_value) for name, column in columns.items()}
    string_types = {name: kind for name, kind in stated_types.items() if kind in STRING_TYPES}
    return Table(columns, warnings, notations, frozenset(cells.assumed_spellings), string_types)


def types_option(name: str, column_type: ColumnType) -> str:
    """The query that states a column's type, as a remedy names it."""
    return f"?types={quote_for_url(name, safe='')}:{column_type}"


def _readable_columns(raw: RawTable, stated: Collection[str], warnings: list[Notice]) -> list[str]:
    """The columns to read. Lists and the like are left out, unless their type is `stated` or there is nothing else."""
    unreadable = [
        name
        for name, column in raw.columns.items()
        if (column.dtype.is_nested() or column.dtype == pl.Binary) and name not in stated
    ]
    if len(unreadable) in (0, len(raw.columns)):
        return list(raw.columns)
    warnings.append(
        Notice(
            "lists_left_out",
            f"Columns were left out because they hold lists, maps, bytes, or both objects and plain values: "
            f"{quote_all(unreadable)}.",
            remedy="To learn from one, turn it into numbers or text, such as a list's length.",
            parts={"columns": clip_all(unreadable)},
        )
    )
    return [name for name in raw.columns if name not in unreadable]


def _infer_type(cells: Cells, name: str, warnings: list[Notice]) -> ColumnType:
    column = cells.table.columns[name]
    if column.dtype in (pl.Date, pl.Datetime):
        return "datetime"
    if column.count() == 0 or column.dtype.is_float():
        return "number"
    text = cells.present(name)
    if column.dtype.is_decimal() and text.str.contains(".", literal=True).any():
        return "number"
    if _looks_numeric(cells, name, text):
        codes = _find_codes(cells, name, text)
        if codes.is_empty():
            return "number"
        warnings.append(
            Notice(
                "codes_as_category",
                f"Column {quote(name)} was read as a category, because it has codes such as {quote(codes[0])}.",
                remedy=f"If they are amounts, upload with {types_option(name, 'number')}.",
                parts={"column": name, "value": clip(codes[0])},
            )
        )
        return "category"
    is_date = cells.is_date(name)
    if is_date.any():  # 20260403 is a date only where that type is stated
        is_date &= text.cast(pl.Float64, strict=False).is_null()
    if is_date.any() and _unreadable_cells_are_slips(text, is_date):
        return "datetime"
    example = _find_unread_value(text)
    if example is not None:
        warnings.append(
            Notice(
                "values_as_category",
                f"Column {quote(name)} was read as a category, because it has values such as {quote(example)}.",
                remedy="If they are quantities or times, write each as 12.5 or 2026-03-31T14:00:00+01:00, and in "
                "Parquet or Arrow give the column that type.",
                parts={"column": name, "value": clip(example)},
            )
        )
    return "category"


def _find_codes(cells: Cells, name: str, text: pl.Series) -> pl.Series:
    """The cells of a column of numbers that are codes. A database writes a long one of type NUMERIC(22, 2) with .00."""
    if cells.table.columns[name].dtype == pl.String:
        numbers = cells.readings(name).by_mark["."]
        if (numbers > _LONGEST_EXACT_WHOLE).any() and (numbers == numbers.floor()).all():
            text = text.str.replace(_ZERO_FRACTION, "")
    return text.filter(text.str.contains(_CODE))


def _find_unread_value(text: pl.Series) -> str | None:
    """An example, if a column of categories has many different values, and most look like quantities or times."""
    present = text.drop_nulls()
    if not present.head(_SCREENED_CELLS).str.contains(_LIKE_A_VALUE).any():
        return None
    distinct = present.unique(maintain_order=True)
    like_values = distinct.filter(distinct.str.contains(_LIKE_A_VALUE))
    if len(distinct) <= _FEW_VALUES or len(like_values) <= len(distinct) / 2:
        return None
    no_numbers = distinct.filter(distinct.cast(pl.Float64, strict=False).is_null())
    return str(like_values[0] if no_numbers.is_empty() else no_numbers[0])


def _looks_numeric(cells: Cells, name: str, text: pl.Series) -> bool:
    """Whether a column of integers or of text holds numbers. In a file that declares its types, text never does."""
    if cells.table.columns[name].dtype.is_numeric():
        readable = text.is_not_null()
    elif cells.table.typed:
        return False
    else:
        readable = cells.readings(name).readable()
    if text.count() == 0 and cells.categories(name).count() > 0:
        return False  # all of it is a word such as "none", which is no number, but is a category
    if 0 < readable.sum() < text.count():
        text = text.set(text.str.contains(_FAILED_CALCULATION).fill_null(False), None)
    return _unreadable_cells_are_slips(text, readable)


def _unreadable_cells_are_slips(text: pl.Series, readable: pl.Series) -> bool:
    """Whether the unreadable cells look like slips in a column of values, and not like its categories.

    They do if they are at most 1% of the cells, or if they are a few words among many different values.
    """
    cells = text.count()
    readable_cells = int(readable.sum())
    unreadable_cells = cells - readable_cells
    if unreadable_cells == 0:
        return True
    if unreadable_cells <= _most_slips(cells) and readable_cells >= 0.6 * cells:
        return True
    distinct_values = text.filter(readable).n_unique()
    distinct_words = text.filter(~readable).drop_nulls().n_unique()
    return distinct_values > _FEW_VALUES and distinct_words <= max(3, distinct_values // 20)


def _most_slips(cells: int) -> int:
    return max(1, cells // 100)


def _unify_yes_and_no(column: pl.Series, name: str, warnings: list[Notice]) -> pl.Series:
    """Turns a column that mixes yes, TRUE and 1 into true and false. Single letters alone may be codes, and stay."""
    distinct = column.unique().drop_nulls()
    if len(distinct) > MAX_TRUTH_SPELLINGS:
        return column
    keys = [key_of(value) for value in distinct]
    mixes_spellings = len(set(keys)) > 2 and all(key in TRUTH for key in keys)
    if not mixes_spellings or all(len(key) == 1 for key in keys):
        return column
    warnings.append(
        Notice(
            "mixed_truth_values",
            f"Column {quote(name)} spells no and yes in several ways, and was read as false and true.",
            parts={"column": name},
        )
    )
    return column.replace_strict(distinct, [as_text(bool(TRUTH[key])) for key in keys], default=None)


def _read_every_cell(cells: Cells, name: str, column_type: ColumnType, warnings: list[Notice]) -> pl.Series:
    """A column as numbers or times. A cell that is neither such a value nor missing is an error."""
    parsed = cells.numbers(name) if column_type == "number" else cells.times(name)
    if column_type == "number" and parsed.bad.any():
        # More of these than slips would explain make a ratio whose divisor is often zero.
        divisions = int((cells.text(name) == _DIVISION_BY_ZERO).sum())
        if divisions > _most_slips(cells.table.rows) and divisions == parsed.bad.sum():
            warnings.append(
                Notice(
                    "division_by_zero",
                    f"Column {quote(name)} has {_DIVISION_BY_ZERO} in {divisions:,} cells, each read as no value.",
                    parts={"column": name, "count": divisions},
                )
            )
            cells.take_for_missing(name, _DIVISION_BY_ZERO)
            parsed = cells.numbers(name)
    if parsed.bad.any():
        raise _mixed_column(cells, name, column_type, np.flatnonzero(parsed.bad).tolist())
    if column_type == "number":
        cells.check_implied_point(name, parsed.values)
    return parsed.values


def _mixed_column(cells: Cells, name: str, column_type: ColumnType, bad_rows: list[int]) -> InvalidInput:
    """The error for cells that are not of their column's type. Each option that it names would get all of them read."""
    row = bad_rows[0]
    text = cells.text(name)
    expected = "a finite number" if column_type == "number" else "a date"
    count = f" ({len(bad_rows):,} of its cells are not)" if len(bad_rows) > 1 else ""
    cause = f"{cells.describe_cell(name, row)}, which is not {expected} like the rest{count}."
    parts = cells.cell_parts(name, row)
    if text[row].casefold() == name.casefold():
        return InvalidInput("mixed_column", cause, remedy="The header is repeated there: remove that row.", parts=parts)

    advice = f"with {types_option(name, 'category')} if the column holds codes"
    words = [*cells.options.missing, *text.gather(bad_rows).unique(maintain_order=True).head(MAX_MISSING_WORDS + 1)]
    # A comma parts the option's words, so none can hold one.
    if len(words) <= MAX_MISSING_WORDS and all(
        "," not in word and len(word) <= _MAX_ADVISED_WORD_LENGTH for word in words
    ):
        option = ",".join(quote_for_url(word, safe="") for word in words)
        advice = f"with ?missing={option} if that stands for no value, or {advice}"
        parts["missing"] = words
    return InvalidInput(
        "mixed_column",
        cause,
        remedy=f"Correct the cell; or upload {advice}.",
        parts=parts | {"advised_type": "category"},
    )

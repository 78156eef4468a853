"""Kept records -> a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import msgspec

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, quote
from breakeven.model.form import Feature
from breakeven.model.values import Reader
from breakeven.tables.dates import utc_time
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ColumnType, ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import as_text
from breakeven.tables.table import Table

_AT_ONCE = 5000


def table_of_records(
    records: Sequence[bytes], types: Mapping[str, ColumnType | None], *, required: Collection[str]
) -> Table:
    """These fields of JSON `records`, read as scoring reads them. One with no type is typed as an upload's column."""
    values: dict[str, list[object]] = {name: [] for name in types}
    absent: Counter[str] = Counter()
    for start in range(0, len(records), _AT_ONCE):
        some = msgspec.json.decode(b"[%b]" % b",".join(records[start : start + _AT_ONCE]))
        for name, own in values.items():
            own += [record.get(name) for record in some]
            absent[name] += sum(name not in record for record in some)
    warnings = []
    for name, count in (+absent).items():
        lacking = f"{count:,} of {len(records):,} kept records lack {quote(name)}"
        if name in required or count == len(records):
            raise InvalidInput("absent_field", f"{lacking}. Give a since from which callers have sent it.")
        warnings.append(f"{lacking}, and have no value there.")
    return Table({name: _column(name, kind, values.pop(name), warnings) for name, kind in types.items()}, warnings)


def _inferred(name: str, text: pl.Series, warnings: list[str]) -> pl.Series:
    """Extra columns of a CSV file are kept as text."""
    every_row = pl.repeat(1.0, len(text), eager=True)  # so that none counts as empty
    try:
        return typed_table(RawTable(columns={name: text, "": every_row}, rows=len(text)), ReadOptions()).columns[name]
    except InvalidInput:
        warnings.append(f"{quote(name)} was read as a category, because its values can be read in more than one way.")
        return text


def _column(name: str, kind: ColumnType | None, values: list[object], warnings: list[str]) -> pl.Series:
    if kind is None and set(map(type, values)) <= {int, float, type(None)}:
        kind = "number"
    if kind is None or kind == "category":
        text = pl.Series([None if value is None else as_text(value) or None for value in values], dtype=pl.String)
        return _inferred(name, text, warnings) if kind is None else text
    reader = Reader(Feature(name, kind, flag=kind == "number"))
    try:
        numbers = pl.Series(
            [each if type(each) is float and kind == "number" else reader.read(each) for each in values],
            dtype=pl.Float64,
        ).fill_nan(None)
    except ValueError as expected:
        detail = f"Some kept records have a {quote(name)} that is not {expected}. Give a later since."
        raise InvalidInput("invalid_record", detail) from None
    return numbers if kind == "number" else (numbers * 1e6).round().cast(pl.Int64).cast(utc_time())

"""Kept records -> a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import msgspec

from breakeven.errors import InvalidInput, shown
from breakeven.frames import pl
from breakeven.scorer.form import Feature
from breakeven.scorer.values import Reader
from breakeven.tables.dates import utc_time
from breakeven.tables.options import ColumnType
from breakeven.tables.spelling import as_text
from breakeven.tables.table import Table

_AT_ONCE = 5000


def table_of_records(records: Sequence[bytes], types: Mapping[str, ColumnType | None]) -> Table:
    """These fields of JSON `records`, read as scoring reads them. One with no type is a number if it can be."""
    values: dict[str, list[object]] = {name: [] for name in types}
    found: set[str] = set()
    for start in range(0, len(records), _AT_ONCE):
        some = msgspec.json.decode(b"[%b]" % b",".join(records[start : start + _AT_ONCE]))
        for name, own in values.items():
            own += [record.get(name) for record in some]
            found |= {name} if name in found or any(name in record for record in some) else set()
    if absent := [name for name in types if name not in found]:
        raise InvalidInput("absent_field", f"No kept record has {shown(absent[0])}. Callers must send it first.")
    return Table({name: _column(name, kind, values.pop(name)) for name, kind in types.items()})


def _column(name: str, kind: ColumnType | None, values: list[object]) -> pl.Series:
    if kind is None:
        kind = "number" if set(map(type, values)) <= {int, float, type(None)} else "category"
    if kind == "category":
        return pl.Series([None if value is None else as_text(value) or None for value in values], dtype=pl.String)
    reader = Reader(Feature(name, kind, flag=kind == "number"))
    try:
        numbers = pl.Series(
            [each if type(each) is float and kind == "number" else reader.read(each) for each in values],
            dtype=pl.Float64,
        ).fill_nan(None)
    except ValueError as expected:
        detail = f"Some kept records have a {shown(name)} that is not {expected}. Give a later since."
        raise InvalidInput("invalid_record", detail) from None
    return numbers if kind == "number" else (numbers * 1e6).round().cast(pl.Int64).cast(utc_time())

"""Turns the JSON records that were kept with decisions into a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import msgspec

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, TooLarge, clip, quote
from breakeven.model.form import Feature
from breakeven.model.records import read_fields
from breakeven.model.values import FeatureReader
from breakeven.tables.dates import utc_time
from breakeven.tables.infer import typed_table
from breakeven.tables.missing import words_to_null
from breakeven.tables.notation import Notation
from breakeven.tables.options import STRING_TYPES, ColumnType, ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import as_text
from breakeven.tables.table import Table

_MAX_CELLS = ReadOptions.max_cells  # as in a dataset; records may be short and still have many fields to read
_RECORDS_PER_CHUNK = 5000
_MICROSECONDS_PER_SECOND = 1e6


def read_kept_records(
    records: Sequence[bytes],
    types: Mapping[str, ColumnType | None],
    *,
    required: Collection[str],
    notations: Mapping[str, Notation],
    optional: Collection[str] = (),
) -> Table:
    """Reads the fields named in `types` from JSON `records`, as scoring reads them in these `notations`.

    A field whose type is None is typed as a column of an upload would be. It is an error if any record lacks a
    `required` field, or if every record lacks a field. That does not hold of `optional` fields, which scoring may
    never have checked: what is absent or unreadable there is missing.
    """
    _check_size(len(records), len(types))
    values_by_field: dict[str, list[object]] = {name: [] for name in types}
    absences: Counter[str] = Counter()
    names = frozenset(types)
    for start in range(0, len(records), _RECORDS_PER_CHUNK):
        json_array = b"[%b]" % b",".join(records[start : start + _RECORDS_PER_CHUNK])
        chunk = [read_fields(record, names) for record in msgspec.json.decode(json_array)]
        for name, values in values_by_field.items():
            values.extend([record.get(name) for record in chunk])
            absences[name] += len([record for record in chunk if name not in record])

    for name in optional:
        del absences[name]
    warnings = _check_absences(absences, len(records), required)
    columns = {}
    for name, column_type in types.items():
        values = values_by_field.pop(name)  # so that each list is freed once it is a column
        if name in optional and column_type in ("number", "datetime"):
            values = _without_unreadable(Feature(name, column_type, notation=notations.get(name)), values)
        columns[name] = _build_column(name, column_type, notations.get(name), values, warnings)
    kept_notations = {name: notations[name] for name in columns if name in notations}
    texts: dict[str, ColumnType] = {name: "text" for name, column_type in types.items() if column_type == "text"}
    return Table(columns, warnings, kept_notations, string_types=texts)


def _check_size(records: int, fields: int) -> None:
    if records * fields > _MAX_CELLS:
        raise TooLarge(
            "records_too_large",
            f"{records:,} kept records of {fields:,} fields are over {_MAX_CELLS:,} cells.",
            remedy="Narrow the span with since and until.",
            parts={"records": records, "fields": fields, "limit": _MAX_CELLS},
        )


def _check_absences(absences: Mapping[str, int], records: int, required: Collection[str]) -> list[Notice]:
    """Returns a warning for each field that some records lack, or raises if the table cannot do without it."""
    warnings = []
    for name, count in absences.items():
        if count == 0:
            continue
        lack = f"{count:,} of {records:,} kept records lack {quote(name)}"
        if name in required or count == records:
            raise InvalidInput(
                "absent_field",
                f"{lack}.",
                remedy="Give a since from which callers have sent it.",
                parts={"field": name[:200], "count": count, "records": records},
            )
        warnings.append(
            Notice(
                "absent_field",
                f"{lack}, and have no value there.",
                parts={"field": clip(name), "count": count, "records": records},
            )
        )
    return warnings


def _without_unreadable(feature: Feature, values: list[object]) -> list[object]:
    reader = FeatureReader(feature)

    def if_readable(value: object) -> object:
        try:
            reader.read(value)
        except ValueError:
            return None
        return value

    return [if_readable(value) for value in values]


def _build_column(
    name: str, column_type: ColumnType | None, notation: Notation | None, values: list[object], warnings: list[Notice]
) -> pl.Series:
    """One field's values as a column. It may add to `warnings`."""
    if column_type is None:
        value_types = set(map(type, values))
        if dict in value_types:
            cause = f"In some kept records, {quote(name)} is an object."
            remedy = "Name its fields instead, each with its dotted name."
            raise InvalidInput("nested_column", cause, remedy=remedy, parts={"column": clip(name)})
        if value_types <= {int, float, type(None)}:
            return _read_numbers(name, "number", notation, values)
        return _infer_type(name, _read_text(values), warnings)
    if column_type in STRING_TYPES:
        text = _read_text(values)
        return text if notation is None else words_to_null(text, notation.missing)
    if column_type == "number":
        return _read_numbers(name, column_type, notation, values)
    seconds = _read_numbers(name, column_type, notation, values)
    return (seconds * _MICROSECONDS_PER_SECOND).round().cast(pl.Int64).cast(utc_time())


def _read_text(values: list[object]) -> pl.Series:
    """A column of text, in which empty text is null."""
    texts = []
    for value in values:
        text = "" if value is None else as_text(value)
        texts.append(text if text else None)
    return pl.Series(texts, dtype=pl.String)


def _read_numbers(name: str, column_type: ColumnType, notation: Notation | None, values: list[object]) -> pl.Series:
    """A column of numbers, or of times in seconds since 1970."""
    is_number = column_type == "number"
    # As a flag, so that true and false are read too.
    reader = FeatureReader(Feature(name, column_type, flag=is_number, notation=notation))
    try:
        numbers = [value if is_number and type(value) is float else reader.read(value) for value in values]
    except ValueError as expected:  # the reader's message names what it expected
        raise InvalidInput(
            "invalid_record",
            f"Some kept records have a {quote(name)} that is not {expected}.",
            remedy="Give a later since.",
            parts={"field": name[:200], "expected": str(expected)[:200]},
        ) from None
    column = pl.Series(numbers, dtype=pl.Float64).fill_nan(None)
    return column.set(column.is_in(reader.sentinels).fill_null(False), None) if reader.sentinels else column


def _infer_type(name: str, text: pl.Series, warnings: list[Notice]) -> pl.Series:
    """Types a column of text as an upload's would be. The extra columns of a scored CSV file were kept as text."""
    filler = pl.repeat(1.0, len(text), eager=True)  # a second column, so that no row is dropped as empty
    raw_table = RawTable(columns={name: text, "": filler}, rows=len(text))
    try:
        return typed_table(raw_table, ReadOptions()).columns[name]
    except InvalidInput:
        warnings.append(
            Notice(
                "ambiguous_column",
                f"{quote(name)} was read as a category, because its values can be read in more than one way.",
                parts={"column": clip(name)},
            )
        )
        return text

"""Turns pyarrow's columns into polars ones, of the few types that the rest of the library reads."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from breakeven._base.lazy_imports import pl
from breakeven.tables.nesting import dotted, is_map
from breakeven.tables.raw import unreadable_column
from breakeven.tables.spelling import key_of

_MAX_DECIMAL_DIGITS = 38  # in polars
_MAX_ARROW_DIGITS = 76
_UUID_GROUPS = "^(.{8})(.{4})(.{4})(.{4})(.{12})$"
_VIEW_FIELDS = 4  # a view of a string is four 32-bit integers, of which the first is the length

_PANDAS_PERIOD = "pandas.period"
_FREQUENCY = re.compile(rb'"freq":\s*"[0-9]*(?P<name>[^"]*)"')
# A period is stored as the number of such periods since 1970. By pandas' name: numpy's unit, and how many make one.
_PERIOD_LENGTHS = {
    b"Y-DEC": ("Y", 1),
    b"A-DEC": ("Y", 1),
    b"Q-DEC": ("M", 3),
    b"M": ("M", 1),
    b"D": ("D", 1),
    b"h": ("h", 1),
    b"H": ("h", 1),
    b"min": ("m", 1),
    b"T": ("m", 1),
    b"s": ("s", 1),
    b"S": ("s", 1),
}

# The types of column that are passed to polars as they are.
_PLAIN_TYPE_TESTS = (
    pa.types.is_null,
    pa.types.is_boolean,
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_date,
    pa.types.is_time,
)
_BYTES_TYPE_TESTS = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)
_VIEW_TYPE_TESTS = (pa.types.is_string_view, pa.types.is_binary_view)
_OFFSET_TYPE_TESTS = (pa.types.is_string, pa.types.is_large_string, pa.types.is_binary, pa.types.is_large_binary)


def flatten_column(field: Any, column: Any) -> Iterator[tuple[Any, Any]]:
    """The field with its array; or for a struct, its own fields under dotted names. Those of a null are null."""
    children = list(field.type) if pa.types.is_struct(field.type) else []
    names = [dotted(field.name, child.name) for child in children]
    if not names or is_map(names) or len(set(map(key_of, names))) < len(names):
        yield field, column
        return
    for name, child, values in zip(names, children, column.flatten(), strict=True):
        yield from flatten_column(child.with_name(name), values)


def flatten_frame(names: list[str], frame: pl.DataFrame) -> tuple[list[str], pl.DataFrame]:
    """The same for a polars frame whose columns have these `names`. Other columns than structs stay as they are."""
    columns = []
    for name, column in zip(names, frame.get_columns(), strict=True):
        if column.dtype != pl.Struct:
            columns.append((name, column))
            continue
        array = pa.chunked_array([column.to_arrow()])
        for field, values in flatten_column(pa.field(name, array.type), array):
            columns.append((field.name, field_to_series(field, values)))
    flat = pl.DataFrame({str(index): column for index, (_, column) in enumerate(columns)})
    return [name for name, _ in columns], flat


def field_to_series(field: Any, column: Any) -> pl.Series:
    """A table's column. Where pandas has not registered its type for periods, only the field names it."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == _PANDAS_PERIOD.encode():
        return _read_periods(column, metadata.get(b"ARROW:extension:metadata", b""))
    return to_series(column)


def to_series(column: Any) -> pl.Series:
    """A chunked array as a polars column. One of lists, or of bytes that are no text, gets a stand-in.

    pyarrow's validation passes over what lies under a null, and polars reads it. So string views and dictionaries,
    which hold pointers there, are rebuilt.
    """
    column_type = column.type
    if _is_any(column_type, _PLAIN_TYPE_TESTS):
        return pl.Series(column)
    if pa.types.is_dictionary(column_type) or pa.types.is_run_end_encoded(column_type):
        return _decode(column)
    if pa.types.is_string_view(column_type):
        return pl.Series(column.cast(pa.large_string()))
    if pa.types.is_timestamp(column_type):
        return _read_times(column)
    if pa.types.is_decimal(column_type):
        return _read_decimals(column)
    if pa.types.is_duration(column_type):
        return _as_seconds(pl.Series(column.cast(pa.int64())), column_type.unit)
    if _is_any(column_type, _BYTES_TYPE_TESTS):
        return _text_in_bytes(pl.Series(column.cast(pa.large_binary())))
    if isinstance(column_type, pa.UuidType):
        digits = pl.Series(_storage_of(column).cast(pa.large_binary())).bin.encode("hex")
        return digits.str.replace(_UUID_GROUPS, "${1}-${2}-${3}-${4}-${5}")
    if isinstance(column_type, pa.JsonType):
        return to_series(_storage_of(column))
    if isinstance(column_type, pa.ExtensionType) and column_type.extension_name == _PANDAS_PERIOD:
        return _read_periods(_storage_of(column), column_type.__arrow_ext_serialize__())
    return unreadable_column(len(column))


def plain_series(column: pl.Series) -> pl.Series:
    """A polars column as `to_series` would give it: a duration in seconds, and bytes as text."""
    if isinstance(column.dtype, pl.Duration):
        return _as_seconds(column.to_physical(), column.dtype.time_unit)
    return _text_in_bytes(column) if column.dtype == pl.Binary else column


def decoded_bytes(array: Any) -> int:
    """The memory that a valid array needs once each row holds its own value. That is found without decoding it."""
    if isinstance(array, pa.ExtensionArray):
        return decoded_bytes(array.storage)
    stored_bytes: int = array.get_total_buffer_size()
    is_encoded = pa.types.is_dictionary(array.type) or pa.types.is_run_end_encoded(array.type)
    if is_encoded or _is_any(array.type, _VIEW_TYPE_TESTS):
        return max(stored_bytes, int(value_lengths(array).sum(dtype=np.float64)))
    return stored_bytes


def value_lengths(array: Any) -> Any:
    """The bytes of each value of a valid array, as a numpy array. A value of a nested type is never read, and has 0."""
    import pyarrow.compute as pc

    if isinstance(array, pa.ExtensionArray):
        return value_lengths(array.storage)
    if pa.types.is_dictionary(array.type) or pa.types.is_run_end_encoded(array.type):
        values, indices = _values_and_indices(array)
        return value_lengths(values).take(indices.drop_null().to_numpy().astype(np.int64))
    if len(array) and _is_any(array.type, _VIEW_TYPE_TESTS):
        views = np.frombuffer(array.buffers()[1], np.int32, count=(array.offset + len(array)) * _VIEW_FIELDS)
        lengths = views[array.offset * _VIEW_FIELDS :: _VIEW_FIELDS]
        return np.where(array.is_valid().to_numpy(zero_copy_only=False), lengths, 0)
    if _is_any(array.type, _OFFSET_TYPE_TESTS):
        return pc.binary_length(array).fill_null(0).to_numpy()
    width = array.type.byte_width if pa.types.is_fixed_size_binary(array.type) else 0
    return np.broadcast_to(width, len(array))


def _is_any(column_type: Any, tests: tuple[Callable[[Any], bool], ...]) -> bool:
    return any(is_of_type(column_type) for is_of_type in tests)


def _storage_of(column: Any) -> Any:
    return pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)


def _values_and_indices(array: Any) -> tuple[Any, Any]:
    """A dictionary's or a run-end encoded array's values, and for each row the index of its own."""
    if pa.types.is_dictionary(array.type):
        return array.dictionary, array.indices
    rows = np.arange(array.offset, array.offset + len(array))
    return array.values, pa.array(np.searchsorted(array.run_ends.to_numpy(), rows, side="right"))


def _decode(column: Any) -> pl.Series:
    """Rows share the text of their value, so that a long one is not copied."""
    if column.num_chunks == 0:
        return to_series(pa.chunked_array([], column.type.value_type))
    chunks = []
    for chunk in column.chunks:
        values, indices = _values_and_indices(chunk)
        chunks.append(to_series(pa.chunked_array([values])).gather(pl.Series(indices)))
    if any(chunk.dtype != chunks[0].dtype for chunk in chunks):  # bytes, of which only some are text
        return unreadable_column(len(column))
    return pl.concat(chunks)


def _read_times(column: Any) -> pl.Series:
    """polars has no unit of seconds, and no zone such as +05:30. The same instants are then given in UTC."""
    zone = column.type.tz
    if zone is not None and not _is_known_zone(zone):
        zone = "UTC"
    unit = "ms" if column.type.unit == "s" else column.type.unit
    readable_type = pa.timestamp(unit, zone)
    return pl.Series(column if column.type == readable_type else column.cast(readable_type))


def _read_periods(ordinals: Any, description: bytes) -> pl.Series:
    """The start of each of pandas' periods. Weeks, business days and fiscal years get a stand-in."""
    frequency = _FREQUENCY.search(description)
    counts = to_series(ordinals)
    if frequency is None or frequency["name"] not in _PERIOD_LENGTHS or counts.dtype != pl.Int64:
        return unreadable_column(len(ordinals))
    unit, length = _PERIOD_LENGTHS[frequency["name"]]
    starts = (counts.fill_null(0).to_numpy() * length).astype(f"datetime64[{unit}]").astype("datetime64[ms]")
    return pl.Series(starts).set(counts.is_null(), None)


@lru_cache(maxsize=64)
def _is_known_zone(zone: str) -> bool:
    try:
        pl.Series([0]).cast(pl.Datetime("us", zone))
    except pl.exceptions.PolarsError:
        return False
    return True


def _read_decimals(column: Any) -> pl.Series:
    """Decimals with more digits than polars holds are read as floats, unless all are whole. Those keep their digits."""
    if 0 <= column.type.scale <= column.type.precision <= _MAX_DECIMAL_DIGITS:
        return pl.Series(column.cast(pa.decimal128(column.type.precision, column.type.scale)))
    with suppress(pa.ArrowInvalid):
        return pl.Series(column.cast(pa.decimal128(_MAX_DECIMAL_DIGITS, 0)))
    with suppress(pa.ArrowInvalid):
        return pl.Series(column.cast(pa.decimal256(_MAX_ARROW_DIGITS, 0)).cast(pa.large_string()))
    return pl.Series(column.cast(pa.large_string())).cast(pl.Float64)  # by way of text, which rounds correctly


def _as_seconds(ticks: pl.Series, unit: str) -> pl.Series:
    ticks_per_second = np.timedelta64(1, "s") / np.timedelta64(1, unit)  # type: ignore[call-overload]
    return pl.Series(ticks.cast(pl.Float64).to_numpy() / ticks_per_second, nan_to_null=True)


def _text_in_bytes(cells: pl.Series) -> pl.Series:
    """Impala and Hive write text as bytes, without saying that it is UTF-8."""
    with suppress(pl.exceptions.PolarsError):
        text = cells.cast(pl.String)
        if not text.str.contains(r"[\x00-\x08]").any():
            return text
    return unreadable_column(len(cells))

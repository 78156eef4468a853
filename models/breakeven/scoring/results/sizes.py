"""Bounds the text that a request's answer, or its kept records, would repeat for every record.

The limit on cells bounds the numbers in an answer. It does not bound the names of columns, classes and actions, which a
request sends once or not at all, and which an answer may hold a million times. Nor does it bound a long value that
a Parquet or Arrow file stores once, and that each of its rows gets a copy of when the column is read.
"""

from collections.abc import Iterable

import msgspec

from breakeven._base.lazy_imports import pl
from breakeven.errors import TooLarge, clip, quote
from breakeven.scoring.batch import Batch
from breakeven.scoring.results.fields import ResultLayout, layout_of
from breakeven.tables.raw import RawTable

_MEGABYTE = 2**20
# A request may repeat this much, and more for each of its cells, up to the last.
_FREE_BYTES = 32 * _MEGABYTE
_BYTES_PER_CELL = 64
_MAX_BYTES = 256 * _MEGABYTE
_MAX_COMPRESSION = 16  # of real text; a file may hold this many times its own size, besides what it repeats


def json_bytes(names: Iterable[str]) -> int:
    """How long the names are together, as JSON."""
    return len(msgspec.json.encode(list(names)))


def text_bytes_per_result(layout: ResultLayout, actions: Iterable[str], *, names_its_keys: bool) -> int:
    """The most that a result holds of the policy's names. JSON `names_its_keys`, the classes or actions, in each."""
    text_bytes = max(json_bytes([action]) for action in actions)
    if names_its_keys:
        text_bytes += sum(json_bytes(keys) for keys in layout.keys.values())
    return text_bytes


def check_repeated_text(batch: Batch, *, records: int, columns: int, names_its_keys: bool, more_bytes: int = 0) -> None:
    """Refuses a batch of `records` by `columns`, if the text of its results and `more_bytes` are too much."""
    layout = layout_of(batch)
    actions = batch.decider.compiled_policy.costs.actions
    bytes_per_result = text_bytes_per_result(layout, actions, names_its_keys=names_its_keys)
    if batch.explainer is not None:
        bytes_per_result += batch.explainer.max_text_bytes
    text_bytes = records * bytes_per_result + more_bytes
    cells = records * (columns + len(layout.columns))
    limit_bytes = _repeatable_bytes(cells)
    if text_bytes <= limit_bytes:
        return
    megabytes = text_bytes // _MEGABYTE
    limit_megabytes = limit_bytes // _MEGABYTE
    raise TooLarge(
        "answer_too_large",
        f"These {records:,} records would repeat up to {megabytes:,} MB of names and messages in their results or "
        f"kept records, and may repeat {limit_megabytes:,} MB.",
        remedy="Send fewer records at once, or fewer columns.",
        parts={"records": records, "size_mb": megabytes, "limit_mb": limit_megabytes},
    )


def check_cell_text(table: RawTable, names: Iterable[str], *, file_bytes: int) -> None:
    """Refuses a table whose columns `names` have far more text than its file has. Call it before reading them."""
    columns = {name: table.columns[name] for name in names}
    bytes_by_name = {
        name: int(column.str.len_bytes().cast(pl.Int64).sum())
        for name, column in columns.items()
        if column.dtype == pl.String
    }
    text_bytes = sum(bytes_by_name.values())
    limit_bytes = _MAX_COMPRESSION * file_bytes + _repeatable_bytes(table.rows * len(columns))
    if text_bytes <= limit_bytes:
        return
    largest = max(bytes_by_name, key=lambda name: bytes_by_name[name])
    megabytes = text_bytes // _MEGABYTE
    limit_megabytes = limit_bytes // _MEGABYTE
    raise TooLarge(
        "too_large",
        f"The columns that are read or kept unpack to {megabytes:,} MB of text, of which {quote(largest)} has most. "
        f"Those of this file may have {limit_megabytes:,} MB.",
        remedy="Send fewer rows at once, or leave that column out.",
        parts={"column": clip(largest), "size_mb": megabytes, "limit_mb": limit_megabytes},
    )


def _repeatable_bytes(cells: int) -> int:
    return min(_FREE_BYTES + _BYTES_PER_CELL * cells, _MAX_BYTES)

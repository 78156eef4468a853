"""Bounds the text that a request's answer, or its kept records, would repeat for every record.

The limit on cells bounds the numbers in an answer. It does not bound the names of columns, classes and actions, which a
request sends once or not at all, and which an answer may hold a million times.
"""

from collections.abc import Iterable

import msgspec

from breakeven.errors import TooLarge
from breakeven.scoring.batch import Batch
from breakeven.scoring.results.fields import ResultLayout, layout_of

_MEGABYTE = 2**20
# A request may repeat this much, and more for each of its cells, up to the last.
_FREE_BYTES = 32 * _MEGABYTE
_BYTES_PER_CELL = 64
_MAX_BYTES = 256 * _MEGABYTE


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
    limit_bytes = min(_FREE_BYTES + _BYTES_PER_CELL * cells, _MAX_BYTES)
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

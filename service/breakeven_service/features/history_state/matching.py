"""Finds which of a table's records a history has already, so that each counts once.

Two records are the same if they have the same id and the same time. A record with no id is the same as one with the
same time, keys and amounts. Such a record is stored under a made-up id, and so is one whose id another time has taken:
a file's row numbers may well be used again.
"""

import hashlib
from collections import Counter, defaultdict, deque
from dataclasses import replace

import numpy as np
from sqlalchemy import ColumnElement, Connection

from breakeven._base.arrays import Flags, Floats
from breakeven_service.db.models import HistoryRecordRow
from breakeven_service.features.history_state.catalog import Catalog
from breakeven_service.features.history_state.records import Records, scan_records

# No decision's id has these characters, which sort before all others.
_NAMELESS = "\x01"
_DISPLACED = "\x02"


def make_up_ids(values: Floats) -> list[str]:
    """Ids for records that have none. The same records get the same ids again."""
    seen: Counter[bytes] = Counter()
    ids = []
    for signature in signatures_of(values):
        seen[signature] += 1
        # The time leads, so that records are stored in about the order in which they come.
        ids.append(_NAMELESS + signature[7::-1].hex() + _digest(signature + b"%d" % seen[signature]))
    return ids


def displaced_id(record_id: str, time: float) -> str:
    """The id of a record whose own belongs to a record of another time."""
    return _DISPLACED + _digest(f"{record_id}\0{time!r}".encode())


def is_displaced(record_id: str) -> bool:
    return record_id.startswith(_DISPLACED)


def is_nameless(record_id: str) -> bool:
    return record_id.startswith(_NAMELESS)


def without_repeats(records: Records) -> Records:
    """The records with ids that differ. Of those that are the same record, the last counts."""
    if len(set(records.ids)) == len(records):
        return records
    first_times: dict[str, float] = {}
    ids = [
        record_id if first_times.setdefault(record_id, time) == time else displaced_id(record_id, time)
        for record_id, time in zip(records.ids, records.times.tolist(), strict=True)
    ]
    last_indices = {record_id: index for index, record_id in enumerate(ids)}
    return replace(records, ids=ids).take(sorted(last_indices.values()))


def match_by_values(connection: Connection, catalog: Catalog, records: Records) -> dict[str, str]:
    """By their ids here, the stored ids of records that are the same, of which one or both have no id of their own.

    The records are compared by the inputs that both sides have for some record.
    """
    conditions: list[ColumnElement[bool]] = [HistoryRecordRow.time.between(records.times.min(), records.times.max())]
    if not any(map(is_nameless, records.ids)):
        conditions.append(HistoryRecordRow.id < _DISPLACED)
    times = np.unique(records.times)
    chunks = [chunk.take(np.isin(chunk.times, times)) for chunk in scan_records(connection, catalog, *conditions)]
    if not chunks:
        return {}

    stored = Records.join(chunks)
    same_ids = set(stored.ids).intersection(records.ids)
    has_value = ~np.isnan(stored.values) & ~np.isnan(records.values).all(axis=0)
    matches: dict[str, str] = {}
    # Stored records differ in which inputs they have, as versions add them and entities are erased.
    for columns in sorted(np.unique(has_value, axis=0), key=np.count_nonzero, reverse=True):
        unmatched = _index_by_signature(stored.take((has_value == columns).all(axis=1)), columns, same_ids)
        for record_id, signature in zip(records.ids, signatures_of(records.values[:, columns]), strict=True):
            candidates = unmatched.get(signature)
            is_open = record_id not in matches and record_id not in same_ids
            if candidates and is_open and (is_nameless(record_id) or is_nameless(candidates[0])):
                matches[record_id] = candidates.popleft()  # those with no id come first
    return matches


def _index_by_signature(records: Records, columns: Flags, taken_ids: set[str]) -> dict[bytes, deque[str]]:
    ids_by_signature: dict[bytes, deque[str]] = defaultdict(deque)
    if columns.any():
        for record_id, signature in zip(records.ids, signatures_of(records.values[:, columns]), strict=True):
            if record_id not in taken_ids:
                ids_by_signature[signature].append(record_id)
    return ids_by_signature


def signatures_of(values: Floats) -> list[bytes]:
    """Each row's bytes. Adding 0.0 turns -0.0 into 0.0, and `fmax` turns every NaN into -inf."""
    return [row.tobytes() for row in np.fmax(values + 0.0, -np.inf).astype("<f8")]


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()

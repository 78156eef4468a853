"""Adds past records to a history, a transaction's worth at a time. Adding the same ones again changes nothing."""

from dataclasses import dataclass, replace

import numpy as np

from breakeven.history.aggregator import UNKNOWN
from breakeven_service.db.database import Database
from breakeven_service.features.history_state.catalog import NO_ACTION, Catalog, View
from breakeven_service.features.history_state.erasing import without_erased
from breakeven_service.features.history_state.ledger import Ledger, open_ledger
from breakeven_service.features.history_state.matching import (
    displaced_id,
    is_displaced,
    is_nameless,
    match_by_values,
    without_repeats,
)
from breakeven_service.features.history_state.records import RECORDS_PER_TRANSACTION, Records, read_records


@dataclass
class LoadCounts:
    """How many records were new, gave a stored one an outcome or other values, or changed nothing.

    `displaced` counts those of the new ones whose id belongs to a record of another time.
    """

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    displaced: int = 0


def load_records(
    database: Database, log_id: int, catalog: Catalog, records: Records, *, for_view: View | None = None
) -> LoadCounts:
    """Adds `records`, whose values are those of `catalog`. Those that a user sends also correct what it has.

    Those that are loaded `for_view` come from a dataset or from kept records, and may be out of date. So they only fill
    in what the history lacks, and bring back nothing that was erased.
    """
    counts = LoadCounts(unchanged=len(records))
    if not records:
        return counts
    records = without_repeats(records)
    records = records.take(np.argsort(records.times, kind="stable"))
    with database.read() as session:
        stored_ids = match_by_values(session.connection(), catalog, records)

    for start in range(0, len(records), RECORDS_PER_TRANSACTION):
        chunk = records.take(slice(start, start + RECORDS_PER_TRANSACTION))
        with open_ledger(database, log_id, catalog, keeping=for_view) as ledger:
            new_inputs = len(ledger.catalog.inputs) - len(catalog.inputs)  # a version may have joined meanwhile
            chunk = replace(chunk, values=np.pad(chunk.values, [(0, 0), (0, new_inputs)], constant_values=np.nan))
            if for_view is not None:
                chunk = without_erased(ledger, chunk)
            added_ids, updated = _load_chunk(ledger, chunk, stored_ids, corrects=for_view is None)
        counts.added += len(added_ids)
        counts.updated += updated
        counts.unchanged -= len(added_ids) + updated
        counts.displaced += sum(map(is_displaced, added_ids))
    return counts


def _load_chunk(
    ledger: Ledger, records: Records, stored_ids: dict[str, str], *, corrects: bool
) -> tuple[list[str], int]:
    """Returns the ids of the added, and the number updated. `stored_ids` are those that `match_by_values` found."""
    records, old, indices = _find_stored(ledger, records, stored_ids)
    is_new = np.ones(len(records), np.bool_)
    is_new[indices] = False
    merged = _merge(old, records.take(indices), corrects=corrects)
    is_same_value = (merged.values == old.values) | (np.isnan(merged.values) & np.isnan(old.values))
    is_changed = ~is_same_value.all(axis=1) | (merged.outcomes != old.outcomes)
    is_changed |= np.array([new_id != old_id for new_id, old_id in zip(merged.ids, old.ids, strict=True)], np.bool_)
    added = records.take(is_new)
    ledger.swap(old.take(is_changed), Records.join([added, merged.take(is_changed)]))
    return added.ids, int(is_changed.sum())


def _find_stored(ledger: Ledger, records: Records, stored_ids: dict[str, str]) -> tuple[Records, Records, list[int]]:
    """The records under the ids that they may have; the stored ones that are the same; and where each of those is."""
    with_same_ids = read_records(ledger.connection, ledger.catalog, records.ids)
    stored_times = dict(zip(with_same_ids.ids, with_same_ids.times.tolist(), strict=True))
    ids = []
    index_by_stored_id = {}
    for index, (record_id, time) in enumerate(zip(records.ids, records.times.tolist(), strict=True)):
        if record_id in stored_times:
            ids.append(record_id if stored_times[record_id] == time else displaced_id(record_id, time))
            index_by_stored_id[ids[-1]] = index
        else:
            ids.append(record_id)
            if record_id in stored_ids:
                index_by_stored_id[stored_ids[record_id]] = index
    old = read_records(ledger.connection, ledger.catalog, list(index_by_stored_id))
    return replace(records, ids=ids), old, [index_by_stored_id[stored_id] for stored_id in old.ids]


def _merge(old: Records, new: Records, *, corrects: bool) -> Records:
    """Stored records, with what the same records in `new` add. A decided one is only filled in, never corrected."""
    is_correctable = np.array([corrects and action == NO_ACTION for action in old.actions], np.bool_)
    takes_value = ~np.isnan(new.values) & (np.isnan(old.values) | is_correctable[:, None])
    takes_outcome = (new.outcomes != UNKNOWN) & (is_correctable | (old.outcomes == UNKNOWN))
    return replace(
        old,
        ids=[old_id if is_nameless(new_id) else new_id for old_id, new_id in zip(old.ids, new.ids, strict=True)],
        values=np.where(takes_value, new.values, old.values),
        outcomes=np.where(takes_outcome, new.outcomes, old.outcomes),
    )

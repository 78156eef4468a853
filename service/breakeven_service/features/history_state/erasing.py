"""Erases a record or an entity from a history, and keeps stored datasets from bringing either back."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven.history.aggregator import combine_keys
from breakeven.model.form import HistoryInput
from breakeven_service.db.bulk_rows import BulkTable
from breakeven_service.db.database import Database
from breakeven_service.db.models import ErasureRow
from breakeven_service.features.history_state.catalog import Catalog
from breakeven_service.features.history_state.ledger import Ledger, open_ledger
from breakeven_service.features.history_state.matching import is_nameless, signatures_of
from breakeven_service.features.history_state.records import Records, read_next_records, read_records

_ERASURES = BulkTable(ErasureRow.__tablename__, owner="history_id", column_types={"id": "int8"})


def erase_record(ledger: Ledger, record_id: str) -> bool:
    """Takes a record out of all its entities. Returns whether the history had it."""
    records = read_records(ledger.connection, ledger.catalog, [record_id])
    ledger.remove(records)
    catalog = ledger.catalog
    marks = [*_mark_by_id(catalog, records), *_mark_by_values(catalog, records, len(catalog.inputs))]
    _ERASURES.insert(ledger.connection, catalog.id, [marks], replace=False)
    return len(records) > 0


def erase_entity(database: Database, log_id: int, catalog: Catalog, columns: list[int], values: Floats) -> int:
    """Blanks the inputs at `columns` in all records that have these `values` there, and returns how many those are.

    The records still count for their other entities. It reads all records, but holds the lock only to change them.
    """
    with open_ledger(database, log_id, catalog) as ledger:
        _ERASURES.insert(ledger.connection, catalog.id, [combine_keys(values[None]).tolist()], replace=False)

    def has_entity(records: Records) -> Flags:
        return np.asarray((records.values[:, columns] == values).all(axis=1))

    erased = 0
    after_id = ""
    while True:
        with database.read() as session:
            scanned = read_next_records(session.connection(), catalog, after_id)
        if not scanned:
            return erased
        after_id = scanned.ids[-1]
        found = scanned.take(has_entity(scanned))
        if found:
            with open_ledger(database, log_id, catalog) as ledger:
                old = read_records(ledger.connection, ledger.catalog, found.ids)
                ledger.swap(old, _without_values(old, has_entity(old), columns))
            erased += len(found)


def without_erased(ledger: Ledger, records: Records) -> Records:
    """The records that were not erased, with the keys of erased entities blanked."""
    catalog = ledger.catalog
    any_erasure = f"SELECT id FROM {_ERASURES.name} WHERE history_id = {catalog.id:d} LIMIT 1"
    if ledger.connection.exec_driver_sql(any_erasure).first() is None:
        return records

    def is_erased(marks: Sequence[int]) -> Flags:
        rows = _ERASURES.select(ledger.connection, "id", catalog.id, sorted(set(marks)))
        return np.isin(marks, [mark for [mark] in rows])

    columns_by_identity = {each.identity: column for column, each in enumerate(catalog.inputs)}
    keys: set[tuple[HistoryInput, ...]] = {(each,) for each in catalog.inputs if each.role == "key"}
    keys.update(key for view in catalog.views for key in view.layout.keys)
    for key in sorted(keys, key=len, reverse=True):
        columns = [columns_by_identity[each.identity] for each in key]
        records = _without_values(
            records, is_erased(combine_keys(records.values.take(columns, axis=1)).tolist()), columns
        )
    was_erased = is_erased(_mark_by_id(catalog, records))
    has_no_id = np.array(list(map(is_nameless, records.ids)), np.bool_)
    for input_count in {count for _, count in catalog.sources} if has_no_id.any() else ():
        was_erased |= has_no_id & is_erased(_mark_by_values(catalog, records, input_count))
    return records.take(~was_erased)


def _without_values(records: Records, mask: Flags, columns: list[int]) -> Records:
    values = records.values.copy()
    values[np.flatnonzero(mask)[:, None], columns] = np.nan
    return replace(records, values=values)


def _mark_by_id(catalog: Catalog, records: Records) -> list[int]:
    pairs = zip(records.ids, records.times.tolist(), strict=True)
    return [_hash(catalog, f"{record_id}\0{time!r}".encode()) for record_id, time in pairs]


def _mark_by_values(catalog: Catalog, records: Records, input_count: int) -> list[int]:
    """For the rows of a file with no ids. Missing values at the end are left off, as older records lack them."""
    values = records.values[:, :input_count]
    lengths = values.shape[1] - np.argmax(~np.isnan(values[:, ::-1]), axis=1)
    pairs = zip(signatures_of(values), (lengths * values.itemsize).tolist(), strict=True)
    return [_hash(catalog, signature[:length]) for signature, length in pairs]


def _hash(catalog: Catalog, data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, key=catalog.secret, digest_size=8).digest(), signed=True)

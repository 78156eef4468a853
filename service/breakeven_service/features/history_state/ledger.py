"""Applies changes to a history's records and to the states of all its views, in the caller's transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
from sqlalchemy import Connection

from breakeven._base.arrays import Floats
from breakeven.errors import Unavailable
from breakeven.history.aggregator import NO_ENTITY, Aggregator, States, count_outcomes
from breakeven_service.db.bulk_rows import BulkTable
from breakeven_service.db.database import Database
from breakeven_service.db.log_time import read_clock
from breakeven_service.db.models import EntityRow
from breakeven_service.features.history_state.catalog import Catalog, View, lock_catalog, save_catalog
from breakeven_service.features.history_state.records import Records, delete_records, write_records

_ENTITIES = BulkTable(EntityRow.__tablename__, owner="view_id", column_types={"id": "int8", "state": "bytea"})
# States are fetched as one value, because fetching takes the GIL back for every row.
_JOINED_STATES = {"sqlite": "CAST(group_concat(state, '') AS BLOB)", "postgresql": "string_agg(state, '')"}

aggregator_for = lru_cache(maxsize=256)(Aggregator)


def history_gone() -> Unavailable:
    """The error for a request whose history, or whose view of it, was deleted meanwhile."""
    cause = "The policy's history was deleted or replaced while the request was under way."
    return Unavailable("policy_replaced", cause, remedy="Send it again.")


class Ledger:
    """One history, within a transaction. To change anything, that must hold the lock on `catalog`."""

    def __init__(self, connection: Connection, catalog: Catalog) -> None:
        self.connection = connection
        self.catalog = catalog

    def aggregator(self, view: View) -> Aggregator:
        return aggregator_for(view.layout, self.catalog.inputs)

    def remove(self, records: Records) -> None:
        """Takes out stored records."""
        self.swap(records, records.take([]))

    def swap(self, old: Records, new: Records) -> None:
        """Takes out the stored records `old`, and puts in `new`, whose ids are free or among theirs."""
        for view in self.catalog.views:
            self.apply(view, new, old)
        delete_records(self.connection, self.catalog.id, sorted(set(old.ids).difference(new.ids)))
        write_records(self.connection, self.catalog, new, replace=True)

    def apply(self, view: View, added: Records, removed: Records | None = None) -> None:
        """Changes the states of one view, for the records that it has reached."""
        # Added first, so that an entity which has a record in both is never without it.
        records = added if removed is None else Records.join([added, removed])
        signs = np.where(np.arange(len(records)) < len(added), 1.0, -1.0)
        if view.built_to is not None:
            is_reached = np.array([record_id <= view.built_to for record_id in records.ids], np.bool_)
            records, signs = records.take(is_reached), signs[is_reached]
        states = self.read_states(view, records.values)
        outcome_counts = signs[:, None] * count_outcomes(records.outcomes_under(view.assumed))
        self.aggregator(view).add(states, records.values, signs, outcome_counts)
        self.write_states(view, states)

    def read_states(self, view: View, values: Floats) -> States:
        """The stored states of these records' entities."""
        entities = set(self.aggregator(view).entities_of(values).ravel().tolist())
        entities.discard(NO_ENTITY)
        return self.read_states_of(view, sorted(entities))

    def read_states_of(self, view: View, entities: Sequence[int]) -> States:
        rows = _ENTITIES.select(self.connection, _JOINED_STATES[self.connection.dialect.name], view.id, entities)
        return self.aggregator(view).split_states(bytearray().join([joined or b"" for [joined] in rows]))

    def write_states(self, view: View, states: States) -> None:
        entities = sorted(entity for entity, state in states.items() if state)
        _ENTITIES.insert(self.connection, view.id, (entities, [states[entity] for entity in entities]), replace=True)
        if len(entities) < len(states):
            _ENTITIES.delete(self.connection, view.id, [entity for entity, state in states.items() if not state])


@contextmanager
def open_ledger(database: Database, log_id: int, known: Catalog, *, keeping: View | None = None) -> Iterator[Ledger]:
    """A write transaction on the history that `known` was read from, as one step of a long task.

    If that task prepares a view, `keeping` renews it.
    """
    with database.write() as session:
        catalog = lock_catalog(session.connection(), log_id)
        if catalog is None or catalog.id != known.id:
            raise history_gone()
        if keeping is not None:
            view = catalog.view_by_id(keeping.id)
            if view is None:
                raise history_gone()
            catalog = catalog.with_view(view.renewed(read_clock(session)))
            save_catalog(session.connection(), log_id, catalog)
        yield Ledger(session.connection(), catalog)
    database.let_others_write()

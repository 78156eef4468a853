"""Gives a history the view that a revision needs, while the policy goes on deciding by the one that it has."""

from collections.abc import Sequence

from msgspec.structs import replace
from sqlalchemy import insert
from sqlalchemy.orm import Session

from breakeven.model.form import History, HistoryInput
from breakeven_service.db.counters import next_number
from breakeven_service.db.database import Database
from breakeven_service.db.log_time import read_clock
from breakeven_service.db.models import HistoryRow
from breakeven_service.features.history_state.catalog import (
    GRACE_SECONDS,
    AssumedOutcomes,
    Catalog,
    LogIdentity,
    View,
    encode_catalog,
    history_secret,
    lock_catalog,
    save_catalog,
)
from breakeven_service.features.history_state.ledger import history_gone, open_ledger
from breakeven_service.features.history_state.records import read_next_records


def register_view(
    database: Database, log: LogIdentity, history: History, assumed: AssumedOutcomes
) -> tuple[Catalog, View]:
    """Makes the log's history if it has none, and has it keep the inputs and the view of `history`, a layout.

    From then on every change is applied to the view too, as far as that is built.
    """
    with database.write() as session:
        connection = session.connection()
        catalog = lock_catalog(connection, log.id)
        is_new = catalog is None
        if catalog is None:
            catalog = Catalog(id=next_number(session, "histories"), secret=history_secret(log.secret))
            connection.execute(insert(HistoryRow).values(log_id=log.id, catalog=encode_catalog(catalog)))
        view = catalog.find_view(history, assumed)
        if view is None:
            view_id = next_number(session, "history views")
            view = View(id=view_id, layout=history, assumed=assumed, built_to=None if is_new else "", needed_until=0.0)
        view = view.renewed(read_clock(session))
        catalog = replace(
            catalog.with_view(view),
            inputs=_merge_inputs(catalog.inputs, history.inputs),
            kept_seconds=max(catalog.kept_seconds, view.reach),
        )
        save_catalog(connection, log.id, catalog)
    return catalog, view


def build_view(database: Database, log_id: int, catalog: Catalog, view: View) -> None:
    """Adds the history's records to a view in the order of their ids, until it has them all."""
    while view.built_to is not None:
        with open_ledger(database, log_id, catalog, keeping=view) as ledger:
            view = ledger.catalog.view_by_id(view.id) or view
            if view.built_to is None:  # another request has finished it
                return
            records = read_next_records(ledger.connection, ledger.catalog, view.built_to)
            view = replace(view, built_to=records.ids[-1] if records else None)
            ledger.apply(view, records)
            save_catalog(ledger.connection, log_id, ledger.catalog.with_view(view))


def note_source(database: Database, log_id: int, catalog: Catalog, name: str) -> None:
    """Notes that a source was loaded to its end, with the inputs of `catalog`."""
    with open_ledger(database, log_id, catalog) as ledger:
        sources = tuple(dict.fromkeys([*ledger.catalog.sources, (name, len(catalog.inputs))]))
        save_catalog(ledger.connection, log_id, replace(ledger.catalog, sources=sources))


def make_live(session: Session, log_id: int, view: View | None) -> None:
    """Marks the view of a revision, or that it has none, in the transaction that makes that revision live."""
    catalog = lock_catalog(session.connection(), log_id)
    if view is not None and (catalog is None or catalog.view_by_id(view.id) is None):
        raise history_gone()
    if catalog is None:
        return
    views = []
    for each in catalog.views:
        if view is not None and each.id == view.id:
            views.append(replace(each, needed_until=None))
        else:
            views.append(replace(each, needed_until=each.needed_until or read_clock(session) + GRACE_SECONDS))
    save_catalog(session.connection(), log_id, replace(catalog, views=tuple(views)))


def _merge_inputs(kept: Sequence[HistoryInput], needed: Sequence[HistoryInput]) -> tuple[HistoryInput, ...]:
    """The kept inputs in their order, and then the new ones. Each is read as the latest version reads it."""
    return tuple({each.identity: each for each in (*kept, *needed)}.values())

"""Adds past records to a policy's history, sums it up, and deletes it."""

from sqlalchemy import func, select

from breakeven.errors import Conflict, Notice, quote, warning_fields
from breakeven.tables.options import ReadOptions
from breakeven_service.db.audit import add_audit_entry, check_not_repeated
from breakeven_service.db.database import Database
from breakeven_service.db.models import HistoryRecordRow
from breakeven_service.features.history.live_history import find_history, show_time, spell_key
from breakeven_service.features.history.parsing import parse_past_records
from breakeven_service.features.history.schemas import HistorySummary, PastRecordsReport
from breakeven_service.features.history_state.cleaning import delete_history, purge_orphans
from breakeven_service.features.history_state.loading import load_records


def add_past_records(database: Database, name: str, body: bytes, options: ReadOptions) -> PastRecordsReport:
    """Nothing is added unless all can be read."""
    with database.read() as session:
        check_not_repeated(session)
        history = find_history(session, name)
    records, warnings = parse_past_records(body, history, options)
    counts = load_records(database, history.log_id, history.catalog, records)
    if counts.displaced:
        warnings.append(_build_ids_taken_warning(counts.displaced))
    report = PastRecordsReport(
        added=counts.added, updated=counts.updated, unchanged=counts.unchanged, **warning_fields(warnings)
    )
    with database.write() as session:
        add_audit_entry(session, "history.added", f"policies/{name}", {"answer": report.model_dump(mode="json")})
    return report


def _build_ids_taken_warning(count: int) -> Notice:
    return Notice(
        "ids_taken",
        f"{count:,} of the added records had the id of a record with another time. They count as further records, "
        "which outcomes and erasures cannot find by id.",
        remedy="Give each record an id of its own. To correct a time, erase that id before you send the record again.",
        parts={"records": count},
    )


def summarise_history(database: Database, name: str) -> HistorySummary:
    with database.read() as session:
        history = find_history(session, name)
        layout = history.require_view().layout
        query = select(func.count(), func.max(HistoryRecordRow.time))
        records, last_time = session.execute(query.where(HistoryRecordRow.history_id == history.catalog.id)).one()
    return HistorySummary(
        time=layout.time.feature.name,
        keys=[spell_key(key) for key in layout.keys],
        amounts=[each.feature.name for each in layout.amounts],
        records=records,
        last_time=None if last_time is None else show_time(layout.time, last_time),
    )


def delete_unused_history(database: Database, name: str) -> None:
    with database.write() as session:
        history = find_history(session, name)
        if history.catalog.live_view is not None:
            raise Conflict(
                "history_in_use",
                f"The live version of {quote(name)} decides by its history.",
                remedy="Pin a version with no history first, or delete the policy.",
                parts={"policy": name},
            )
        delete_history(session, history.log_id)
        add_audit_entry(session, "history.deleted", f"policies/{name}", {})
    purge_orphans(database)

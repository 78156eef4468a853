"""Reads the audit trail, which `db/audit.py` writes."""

from sqlalchemy import select

from breakeven_service.db.database import Database
from breakeven_service.db.models import AuditRow
from breakeven_service.db.pages import Page, read_page
from breakeven_service.features.audit.schemas import AuditEntry, AuditQuery


def list_entries(database: Database, query: AuditQuery) -> Page[AuditEntry]:
    """One page of the entries that match the query, newest first."""
    entries = select(AuditRow)
    if query.subject is not None:
        entries = entries.where(AuditRow.subject == query.subject)
    if query.by is not None:
        entries = entries.where(AuditRow.by == query.by)
    with database.read() as session:
        return read_page(session, entries, AuditRow.number, query, AuditEntry.model_validate, descending=True)

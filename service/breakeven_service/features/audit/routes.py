"""The route of the audit trail."""

from typing import Annotated

from fastapi import Query

from breakeven_service.db.pages import Page
from breakeven_service.features.audit import operations
from breakeven_service.features.audit.schemas import AuditEntry, AuditQuery
from breakeven_service.http.routing import Db, needs, router_for

router = router_for("audit", "/v1/audit")


@router.get("", dependencies=needs("admin"))
def list_changes(database: Db, query: Annotated[AuditQuery, Query()]) -> Page[AuditEntry]:
    """Newest first. No route changes or deletes an entry."""
    return operations.list_entries(database, query)

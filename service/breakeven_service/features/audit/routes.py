from datetime import datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select

from breakeven_service.db.models import AuditRow
from breakeven_service.db.pages import Page, PageQuery, page_of
from breakeven_service.http.routing import Db, needs, router_for

router = router_for("audit", "/v1/audit")

_PLAIN = r"^[ -~]{1,200}$"


class AuditEntry(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    number: int
    at: datetime
    by: str = Field(description="The key's name.")
    action: str = Field(examples=["policy.changed"])
    subject: str = Field(examples=["policies/loans"])
    details: dict[str, Any]
    request_id: str | None


class AuditQuery(PageQuery):
    subject: str | None = Field(None, pattern=_PLAIN, description="Such as `policies/loans`.")
    by: str | None = Field(None, pattern=_PLAIN, description="A key's name.")


@router.get("", dependencies=needs("admin"))
def list_changes(database: Db, query: Annotated[AuditQuery, Query()]) -> Page[AuditEntry]:
    """Newest first. No route changes or deletes an entry."""
    entries = select(AuditRow).filter_by(**query.model_dump(include={"subject", "by"}, exclude_none=True))
    with database.read() as session:
        return page_of(session, entries, AuditRow.number, query, AuditEntry.model_validate, descending=True)

"""The audit trail's query and entries."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from breakeven_service.db.pages import PageQuery

_PRINTABLE_ASCII = r"^[ -~]{1,200}$"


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
    subject: str | None = Field(None, pattern=_PRINTABLE_ASCII, description="Such as `policies/loans`.")
    by: str | None = Field(None, pattern=_PRINTABLE_ASCII, description="A key's name.")

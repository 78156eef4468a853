"""On whose behalf the present request or command acts, for the log and the audit trail."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(kw_only=True)
class RequestContext:
    """`fingerprint` stands for the request that has the `idempotency_key`."""

    by: str | None = None
    request_id: str | None = None
    idempotency_key: str | None = None
    fingerprint: str | None = None


request_context: ContextVar[RequestContext | None] = ContextVar("acting", default=None)

"""The request's context: on whose behalf the running code acts, for the log and the audit trail."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(kw_only=True)
class RequestContext:
    """What is known of the current request. The middleware makes it, and later steps fill it in."""

    by: str | None = None  # the name of the caller's key
    request_id: str | None = None
    idempotency_key: str | None = None
    fingerprint: str | None = None  # a hash of the request, set together with `idempotency_key`


# None outside a request: in a command, a job or housekeeping.
request_context: ContextVar[RequestContext | None] = ContextVar("request_context", default=None)

"""The request's context: on whose behalf the running code acts, for the log and the audit trail."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Credential(NamedTuple):
    """What a caller was let in with: a key of the database, the key of the settings, or none while there are none."""

    source: Literal["database", "settings", "none"]
    sha256: str | None = None  # of a key of the database


@dataclass(kw_only=True)
class RequestContext:
    """What is known of the current request. The middleware makes it, and later steps fill it in."""

    by: str | None = None  # the name of the caller's key
    credential: Credential | None = None
    request_id: str | None = None
    idempotency_key: str | None = None
    fingerprint: str | None = None  # a hash of the request, set together with `idempotency_key`
    has_kept_key: bool = False  # whether an audit entry of this request holds `idempotency_key`
    has_audit_entry: bool = False  # if so, its credential was checked as its work was committed


# None outside a request: in a command, a job or housekeeping.
request_context: ContextVar[RequestContext | None] = ContextVar("request_context", default=None)

"""Writes the trail from what a transaction changes, and inside it: no operation can forget to, or be half recorded."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from sqlalchemy import func, insert, inspect, select
from sqlalchemy.orm import Session

from breakeven.errors import InvalidInput, quote
from breakeven_service.core.clock import now
from breakeven_service.core.context import RequestContext, request_context
from breakeven_service.db.models import AuditRow

REPEATABLE = ("job.queued", "policy.created", "policy.changed", "version.created")
KEYS_KEPT = timedelta(hours=24)

Entry = tuple[str, str, dict[str, Any]]  # the action, its subject and details


class Repeated(Exception):
    """The request has been carried out before, under the same `Idempotency-Key`."""

    def __init__(self, first: AuditRow) -> None:
        self.action, self.subject, self.details = first.action, first.subject, first.details


def check_not_repeated(session: Session, now_acting: RequestContext) -> None:
    same_key = select(AuditRow).where(
        AuditRow.by == now_acting.by,
        AuditRow.idempotency_key == now_acting.idempotency_key,
        AuditRow.at > now() - KEYS_KEPT,
    )
    if (first := session.scalar(same_key)) is None:
        return
    if first.fingerprint == now_acting.fingerprint:
        raise Repeated(first)
    detail = f"The Idempotency-Key {quote(first.idempotency_key)} was used for another request. Use a new one for each."
    raise InvalidInput("idempotency_key_reused", detail)


def record(session: Session, action: str, subject: str, details: dict[str, Any], *, by: str | None = None) -> None:
    own, keyed = request_context.get() or RequestContext(), {}
    if own.idempotency_key is not None and action in REPEATABLE:
        check_not_repeated(session, own)
        keyed = {"idempotency_key": own.idempotency_key, "fingerprint": own.fingerprint}
    entry = {"at": now(), "by": by or own.by or "(command line)", "request_id": own.request_id, **keyed}
    number = (session.scalar(select(func.max(AuditRow.number))) or 0) + 1  # writers take turns
    session.execute(insert(AuditRow).values(number=number, action=action, subject=subject, details=details, **entry))


def record_changes(session: Session, *_: object) -> None:
    """Called before each flush of a write transaction."""
    with session.no_autoflush:
        for row in list(session.new):
            for entry in _made(row):
                record(session, *entry, by=getattr(row, "created_by", None))
        for rows, entries_of in ((session.dirty, _changed), (session.deleted, _deleted)):
            for entry in [entry for row in rows for entry in entries_of(row)]:
                record(session, *entry)


def _made(row: Any) -> Iterator[Entry]:
    match row.__tablename__:
        case "datasets":
            yield "dataset.created", f"datasets/{row.name}", {"rows": row.details["rows"], "digest": row.digest}
        case "versions":
            yield "version.created", f"models/{row.model}", {"version": row.number, "digest": row.digest}
        case "revisions":
            changes = row.report["changes"]
            is_new = "costs" in changes and changes["costs"]["from"] is None
            details = {"revision": row.number, "changes": changes, "note": row.note}
            yield "policy.created" if is_new else "policy.changed", f"policies/{row.policy}", details
        case "jobs":
            yield "job.queued", f"jobs/{row.id}", {"kind": row.kind, "dataset": row.dataset}
        case "api_keys":
            policies = row.policies and row.policies.split()
            yield "key.created", f"keys/{row.name}", {"scopes": row.scopes.split(), "policies": policies}


def _changed(row: Any) -> Iterator[Entry]:
    if row.__tablename__ == "jobs" and "cancelled" in inspect(row).attrs.state.history.added:
        yield "job.cancelled", f"jobs/{row.id}", {"kind": row.kind}
    if row.__tablename__ == "api_keys" and inspect(row).attrs.revoked_at.history.added:
        yield "key.revoked", f"keys/{row.name}", {}


def _deleted(row: Any) -> Iterator[Entry]:
    match row.__tablename__:
        case "datasets":
            yield "dataset.deleted", f"datasets/{row.name}", {}
        case "versions":
            yield "version.deleted", f"models/{row.model}", {"version": row.number}
        case "policies":
            yield "policy.deleted", f"policies/{row.name}", {"revision": row.revision}

"""The audit trail, written from what a transaction changes and inside that transaction.

So no operation can forget its entry, or be half recorded. The entry of a change also holds the request's
`Idempotency-Key`, by which a repeat of that request is recognised. Every change passes here under the write lock, so
this is also where a key that was revoked while its request was under way is refused.
"""

from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import func, insert, inspect, select
from sqlalchemy.orm import Session

from breakeven.errors import InvalidInput, quote
from breakeven_service.core.clock import now
from breakeven_service.core.context import RequestContext, request_context
from breakeven_service.db.credentials import check_credential
from breakeven_service.db.models import AuditRow, DatasetRow, JobRow, KeyRow, PolicyRow, RevisionRow, VersionRow

# The changes whose entries keep their request's key. `runtime/replays.py` can answer a repeat of each.
_ACTIONS_WITH_IDEMPOTENCY_KEY = (
    "dataset.created",
    "dataset.deleted",
    "decision.erased",
    "entity.erased",
    "history.added",
    "history.deleted",
    "job.queued",
    "job.deleted",
    "policy.created",
    "policy.changed",
    "policy.deleted",
    "version.created",
    "version.deleted",
)
_IDEMPOTENCY_KEY_LIFETIME = timedelta(hours=24)


class _Entry(NamedTuple):
    action: str
    subject: str
    details: dict[str, Any]
    by: str | None = None  # by default, the current request's caller


class Repeated(Exception):
    """The request has been carried out before, under the same `Idempotency-Key`. It holds that first audit entry."""

    def __init__(self, first: AuditRow) -> None:
        self.action = first.action
        self.subject = first.subject
        self.details = first.details


def check_not_repeated(session: Session) -> None:
    """Raises Repeated if the caller has used this `Idempotency-Key` for the same request, and refuses any other."""
    context = request_context.get()
    if context is None or context.idempotency_key is None:
        return
    entries = select(AuditRow).where(
        AuditRow.by == context.by,
        AuditRow.idempotency_key == context.idempotency_key,
        AuditRow.at > now() - _IDEMPOTENCY_KEY_LIFETIME,
    )
    # Of a request with several entries, such as an upload that replaces a dataset, the last says what it came to.
    first = max(session.scalars(entries), key=lambda entry: entry.number, default=None)
    if first is None:
        return
    if first.fingerprint == context.fingerprint:
        raise Repeated(first)
    raise InvalidInput(
        "idempotency_key_reused",
        f"The Idempotency-Key {quote(first.idempotency_key)} was used for another request.",
        remedy="Use a new one for each.",
        parts={"idempotency_key": first.idempotency_key},
    )


def add_audit_entry(
    session: Session, action: str, subject: str, details: dict[str, Any], *, by: str | None = None
) -> None:
    """Adds an entry to the trail. Call it for a change that is not made through the ORM's rows."""
    _insert_entry(session, _Entry(action, subject, details, by), may_keep_key=action in _ACTIONS_WITH_IDEMPOTENCY_KEY)


def has_idempotency_key() -> bool:
    """Whether the current request came with an `Idempotency-Key`."""
    context = request_context.get()
    return context is not None and context.idempotency_key is not None


def keep_idempotency_key(session: Session, action: str, subject: str, details: dict[str, Any]) -> None:
    """Adds an entry that keeps the request's `Idempotency-Key`, if it has one, even though it may have changed nothing.

    Without one, a repeat would be carried out afresh, and undo whatever was changed in between.
    """
    if has_idempotency_key():
        _insert_entry(session, _Entry(action, subject, details), may_keep_key=True)


def _insert_entry(session: Session, entry: _Entry, *, may_keep_key: bool) -> None:
    context = request_context.get() or RequestContext()
    if context.credential is not None:
        check_credential(session.connection(), context.credential)
    keeps_key = may_keep_key and context.idempotency_key is not None
    if keeps_key and not context.has_kept_key:
        check_not_repeated(session)
        context.has_kept_key = True
    last_number = session.scalar(select(func.max(AuditRow.number))) or 0  # writers take turns, so there is no race
    session.execute(
        insert(AuditRow).values(
            number=last_number + 1,
            at=now(),
            by=entry.by or context.by or "(command line)",
            action=entry.action,
            subject=entry.subject,
            details=entry.details,
            request_id=context.request_id,
            idempotency_key=context.idempotency_key if keeps_key else None,
            fingerprint=context.fingerprint if keeps_key else None,
        )
    )
    context.has_audit_entry = True


def record_changes(session: Session, *_: object) -> None:
    """Adds an entry for each row that is about to be added, changed or deleted. It runs before each flush."""
    with session.no_autoflush:
        entries = [
            *(_describe_new(row) for row in session.new),
            *(_describe_changed(row) for row in session.dirty),
            *(_describe_deleted(row) for row in session.deleted),
        ]
        for entry in entries:
            if entry is not None:
                add_audit_entry(session, entry.action, entry.subject, entry.details, by=entry.by)


def _describe_new(row: object) -> _Entry | None:
    match row:
        case DatasetRow():
            details = {"rows": row.details["rows"], "digest": row.digest}
            return _Entry("dataset.created", f"datasets/{row.name}", details, row.created_by)
        case VersionRow():
            details = {"version": row.number, "digest": row.digest}
            return _Entry("version.created", f"models/{row.model}", details, row.created_by)
        case RevisionRow():
            changes = row.report["changes"]
            is_first = "costs" in changes and changes["costs"]["from"] is None  # every policy has costs
            action = "policy.created" if is_first else "policy.changed"
            details = {"revision": row.number, "changes": changes, "note": row.note}
            return _Entry(action, f"policies/{row.policy}", details, row.created_by)
        case JobRow():
            return _Entry("job.queued", f"jobs/{row.id}", {"kind": row.kind, "dataset": row.dataset}, row.created_by)
        case KeyRow():
            return _Entry("key.created", f"keys/{row.name}", {"scopes": row.scope_list, "policies": row.policy_list})
    return None


def _describe_changed(row: object) -> _Entry | None:
    match row:
        case JobRow() if "cancelled" in inspect(row).attrs.state.history.added:
            return _Entry("job.cancelled", f"jobs/{row.id}", {"kind": row.kind})
        case KeyRow() if inspect(row).attrs.revoked_at.history.added:
            return _Entry("key.revoked", f"keys/{row.name}", {})
    return None


def _describe_deleted(row: object) -> _Entry | None:
    match row:
        case DatasetRow():
            return _Entry("dataset.deleted", f"datasets/{row.name}", {})
        case VersionRow():
            return _Entry("version.deleted", f"models/{row.model}", {"version": row.number})
        case PolicyRow():
            return _Entry("policy.deleted", f"policies/{row.name}", {"revision": row.revision})
        case JobRow():
            return _Entry("job.deleted", f"jobs/{row.id}", {"kind": row.kind})
    return None

"""Making, listing and revoking keys."""

import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven.errors import Conflict, NotFound, quote
from breakeven_service.auth.caller import hash_key
from breakeven_service.core.clock import now
from breakeven_service.db.database import Database
from breakeven_service.db.lease import live_change
from breakeven_service.db.models import KeyRow
from breakeven_service.db.pages import Page, PageQuery, read_page
from breakeven_service.features.keys.schemas import Key, KeyRequest, NewKey


def create_key(database: Database, request: KeyRequest) -> NewKey:
    """Makes a key. Only its hash is stored, so the answer is the one place that shows it."""
    secret = "bk_" + secrets.token_urlsafe(32)
    row = KeyRow(
        name=request.name,
        sha256=hash_key(secret.encode()),
        scopes=" ".join(dict.fromkeys(request.scopes)),
        policies=" ".join(dict.fromkeys(request.policies)) if request.policies else None,
        created_at=now(),
        revoked_at=None,
    )
    with live_change(database) as session:
        if session.get(KeyRow, request.name) is not None:
            raise Conflict(
                "key_exists",
                f"A key has had the name {quote(request.name)}, and the history goes by names.",
                remedy="Choose another.",
                parts={"key": request.name},
            )
        session.add(row)
    return NewKey(key=secret, **_describe(row).model_dump())


def get_key(database: Database, name: str) -> Key:
    with database.read() as session:
        return _describe(_find_key(session, name))


def list_keys(database: Database, query: PageQuery) -> Page[Key]:
    with database.read() as session:
        return read_page(session, select(KeyRow), KeyRow.name, query, _describe)


def revoke_key(database: Database, name: str) -> Key:
    """Revokes a key on every worker. Doing so again changes nothing."""
    with live_change(database) as session:
        row = _find_key(session, name)
        if row.revoked_at is None:
            row.revoked_at = now()
    return _describe(row)


def _find_key(session: Session, name: str) -> KeyRow:
    row = session.get(KeyRow, name)
    if row is None:
        cause = f"There is no key {quote(name)}."
        raise NotFound("key_not_found", cause, remedy="`breakeven keys list` shows them.", parts={"key": name})
    return row


def _describe(row: KeyRow) -> Key:
    return Key(
        name=row.name,
        scopes=row.scope_list,
        policies=row.policy_list,
        created_at=row.created_at,
        revoked_at=row.revoked_at,
    )

import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven.errors import Conflict, NotFound, quote
from breakeven_service.auth.caller import hash_of
from breakeven_service.core.clock import now
from breakeven_service.db.database import Database
from breakeven_service.db.lease import live_change
from breakeven_service.db.models import KeyRow
from breakeven_service.db.pages import Page, PageQuery, page_of
from breakeven_service.features.keys.schemas import Key, KeyRequest, NewKey


def create_key(database: Database, request: KeyRequest) -> NewKey:
    key = "bk_" + secrets.token_urlsafe(32)
    scopes = " ".join(dict.fromkeys(request.scopes))
    row = KeyRow(name=request.name, sha256=hash_of(key.encode()), scopes=scopes, created_at=now(), revoked_at=None)
    row.policies = " ".join(dict.fromkeys(request.policies)) if request.policies else None
    with live_change(database) as session:
        if session.get(KeyRow, request.name):
            raise Conflict(
                "key_exists",
                f"A key has had the name {quote(request.name)}, and the history goes by names. Choose another.",
            )
        session.add(row)
    return NewKey(key=key, **_view(row).model_dump())


def get_key(database: Database, name: str) -> Key:
    with database.read() as session:
        return _view(_find(session, name))


def list_keys(database: Database, query: PageQuery) -> Page[Key]:
    with database.read() as session:
        return page_of(session, select(KeyRow), KeyRow.name, query, _view)


def revoke_key(database: Database, name: str) -> Key:
    with live_change(database) as session:
        row = _find(session, name)
        row.revoked_at = row.revoked_at or now()
    return _view(row)


def _find(session: Session, name: str) -> KeyRow:
    if (row := session.get(KeyRow, name)) is None:
        raise NotFound("key_not_found", f"There is no key {quote(name)}. `breakeven keys list` shows them.")
    return row


def _view(row: KeyRow) -> Key:
    policies = row.policies.split() if row.policies else None
    return Key(
        name=row.name,
        scopes=row.scopes.split(),
        policies=policies,
        created_at=row.created_at,
        revoked_at=row.revoked_at,
    )

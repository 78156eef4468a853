"""The last check of a request's key, inside the transaction that commits its work."""

from sqlalchemy import Connection, select

from breakeven.errors import Unauthorized
from breakeven_service.core.context import Credential
from breakeven_service.db.models import KeyRow


def check_credential(connection: Connection, credential: Credential) -> None:
    """Raises Unauthorized if the key has been revoked, or if there was none and the first has been made since."""
    if credential.source == "database":
        in_force = select(KeyRow.name).where(KeyRow.sha256 == credential.sha256, KeyRow.revoked_at.is_(None))
        if connection.scalar(in_force) is None:
            raise Unauthorized(
                "invalid_key", "The key was revoked while the request was under way.", remedy="Use another key."
            )
    elif credential.source == "none" and connection.scalar(select(KeyRow.name).limit(1)) is not None:
        raise first_key_made()


def first_key_made() -> Unauthorized:
    """The error for a request that was let in without a key."""
    return Unauthorized(
        "key_required",
        "The server got its first key while the request was under way.",
        remedy="Send it again with a key.",
    )

"""Large values, written in chunks so that no transaction is long, and published by one last row."""

import hashlib
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from sqlalchemy import delete, func, insert, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from breakeven.errors import Failure, Unavailable
from breakeven_service.core.clock import now
from breakeven_service.db.database import Database
from breakeven_service.db.models import Blob, Chunk

_CHUNK_BYTES = 4 * 2**20
_ABANDONED_AFTER = timedelta(hours=1)


@contextmanager
def staged(database: Database, data: bytes) -> Iterator[Blob]:
    """Writes `data`. Unless a transaction inside the block has published it, it is removed again."""
    starts = range(0, len(data), _CHUNK_BYTES)
    blob = Blob(id=uuid.uuid4().hex, chunks=len(starts), sha256=hashlib.sha256(data).hexdigest())
    blob_id = blob.id
    try:
        for position, start in enumerate(starts):
            chunk = data[start : start + _CHUNK_BYTES]
            with database.write() as session:
                session.execute(insert(Chunk).values(blob_id=blob_id, position=position, created_at=now(), data=chunk))
        yield blob
    finally:
        with suppress(SQLAlchemyError):  # `sweep` takes what is left
            discard(database, blob_id)


def publish(session: Session, blob: Blob) -> str:
    if session.scalar(select(func.count()).where(Chunk.blob_id == blob.id)) != blob.chunks:
        raise Unavailable("upload_expired", "Storing the data took over an hour, and it was given up. Try again.")
    session.add(blob)
    session.flush()
    return blob.id


def unpublish(session: Session, *blob_ids: str) -> None:
    """Call `discard` once the transaction has committed."""
    session.flush()
    session.execute(delete(Blob).where(Blob.id.in_(blob_ids)))


def read(session: Session, blob_id: str) -> bytes:
    return b"".join(_chunks(session, session.get_one(Blob, blob_id)))


def count_damaged(session: Session) -> int:
    whole, every = 0, session.scalars(select(Blob)).all()
    for blob in every:
        with suppress(Failure):
            deque(_chunks(session, blob), maxlen=0)
            whole += 1
    return len(every) - whole


def _chunks(session: Session, blob: Blob) -> Iterator[bytes]:
    digest, chunk = hashlib.sha256(), select(Chunk.data).where(Chunk.blob_id == blob.id)
    for position in range(blob.chunks):
        digest.update(data := session.scalar(chunk.where(Chunk.position == position)) or b"")
        yield data
    if digest.hexdigest() != blob.sha256:
        raise Failure(
            "stored_data_damaged",
            "A stored model or dataset does not match its checksum. Restore the database, or make it again.",
        )


def discard(database: Database, *blob_ids: str) -> None:
    """Removes the chunks of those that are not published."""
    with database.read() as session:
        chunks = session.execute(
            select(Chunk.blob_id, Chunk.position).where(
                Chunk.blob_id.in_(blob_ids), Chunk.blob_id.not_in(select(Blob.id))
            )
        ).all()
    for blob_id, position in chunks:
        with database.write() as session:
            if session.get(Blob, blob_id) is None:
                session.execute(delete(Chunk).where(Chunk.blob_id == blob_id, Chunk.position == position))


def sweep(database: Database) -> None:
    """Removes what a killed process left unpublished."""
    unpublished = select(Chunk.blob_id).where(Chunk.blob_id.not_in(select(Blob.id))).group_by(Chunk.blob_id)
    with database.read() as session:
        abandoned = session.scalars(unpublished.having(func.max(Chunk.created_at) < now() - _ABANDONED_AFTER)).all()
    for blob_id in abandoned:
        discard(database, blob_id)

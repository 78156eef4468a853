"""Large values, such as models and datasets.

A blob is written in chunks, each in a transaction of its own so that none is long. It exists only once it is
*published*: when one last transaction adds its `Blob` row, together with the row that refers to it.
"""

import hashlib
import uuid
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
from breakeven_service.db.sqlite_file import wipe_deleted

_CHUNK_BYTES = 4 * 2**20
_ABANDONED_AFTER = timedelta(hours=1)


@contextmanager
def staged(database: Database, data: bytes) -> Iterator[Blob]:
    """Writes the chunks of `data`. Unless a transaction inside the block publishes the blob, they are removed again."""
    blob_id = uuid.uuid4().hex
    starts = range(0, len(data), _CHUNK_BYTES)
    try:
        for position, start in enumerate(starts):
            chunk = data[start : start + _CHUNK_BYTES]
            with database.write() as session:
                session.execute(insert(Chunk).values(blob_id=blob_id, position=position, created_at=now(), data=chunk))
        yield Blob(id=blob_id, chunks=len(starts), sha256=hashlib.sha256(data).hexdigest())
    finally:
        with suppress(SQLAlchemyError):  # `sweep` takes what is left
            discard(database, blob_id)


def publish(session: Session, blob: Blob) -> str:
    """Makes a staged blob permanent when `session` commits, and returns its id."""
    stored_chunks = session.scalar(select(func.count()).where(Chunk.blob_id == blob.id))
    if stored_chunks != blob.chunks:
        cause = "Storing the data took over an hour, and it was given up."
        raise Unavailable("upload_expired", cause, remedy="Try again.")
    session.add(blob)
    session.flush()
    return blob.id


def unpublish(session: Session, *blob_ids: str) -> None:
    """Deletes blobs, but not yet their chunks: call `discard` once the transaction has committed."""
    session.flush()  # the rows that refer to them go first
    session.execute(delete(Blob).where(Blob.id.in_(blob_ids)))


def read(session: Session, blob_id: str) -> bytes:
    """A blob's content, checked against its checksum."""
    blob = session.get_one(Blob, blob_id)
    data = b"".join(_read_chunks(session, blob))
    if hashlib.sha256(data).hexdigest() != blob.sha256:
        raise Failure(
            "stored_data_damaged",
            "A stored model or dataset does not match its checksum.",
            remedy="Restore the database, or make it again.",
        )
    return data


def count_damaged(session: Session) -> int:
    """How many blobs do not match their checksums. Only one chunk is in memory at a time."""
    damaged = 0
    for blob in session.scalars(select(Blob)).all():
        digest = hashlib.sha256()
        for chunk in _read_chunks(session, blob):
            digest.update(chunk)
        if digest.hexdigest() != blob.sha256:
            damaged += 1
    return damaged


def discard(database: Database, *blob_ids: str) -> None:
    """Removes the chunks of those of these blobs that are not published."""
    unpublished = select(Chunk.blob_id, Chunk.position).where(
        Chunk.blob_id.in_(blob_ids), Chunk.blob_id.not_in(select(Blob.id))
    )
    with database.read() as session:
        chunks = session.execute(unpublished).all()
    for blob_id, position in chunks:
        with database.write() as session:
            if session.get(Blob, blob_id) is None:  # it may have been published since
                session.execute(delete(Chunk).where(Chunk.blob_id == blob_id, Chunk.position == position))
    if chunks:
        wipe_deleted(database.file)


def sweep(database: Database) -> None:
    """Removes what a killed process left unpublished."""
    unpublished = select(Chunk.blob_id).where(Chunk.blob_id.not_in(select(Blob.id))).group_by(Chunk.blob_id)
    with database.read() as session:
        abandoned = session.scalars(unpublished.having(func.max(Chunk.created_at) < now() - _ABANDONED_AFTER)).all()
    for blob_id in abandoned:
        discard(database, blob_id)


def _read_chunks(session: Session, blob: Blob) -> Iterator[bytes]:
    """A chunk that is lost reads as empty, so that the checksum fails."""
    for position in range(blob.chunks):
        yield session.scalar(select(Chunk.data).where(Chunk.blob_id == blob.id, Chunk.position == position)) or b""

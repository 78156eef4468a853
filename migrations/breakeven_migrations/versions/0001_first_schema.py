"""Datasets, versions, policies, decisions, jobs and keys."""

from typing import Any

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Text,
    UniqueConstraint,
)

revision = "0001"
down_revision = None


def _table(name: str, key: list[str], columns: dict[str, Any], *, unique: tuple[str, ...] = (), **links: str) -> None:
    """A column whose name ends in ? may be null. `links` are foreign keys, by column."""
    made: list[Column[Any]] = []
    for title, kind in columns.items():
        column = title.rstrip("?")
        link = [ForeignKey(links[column], name=f"fk_{name}_{column}")] if column in links else []
        made.append(Column(column, kind, *link, nullable=title != column, autoincrement=False))
    uniques = [UniqueConstraint(*unique, name=f"uq_{name}_{'_'.join(unique)}")] if unique else []
    op.create_table(name, *made, PrimaryKeyConstraint(*key, name=f"pk_{name}"), *uniques)


def upgrade() -> None:
    made = {"created_at": DateTime, "created_by": Text}
    _table("counters", ["name"], {"name": Text, "last": BigInteger})
    _table("blobs", ["id"], {"id": Text, "chunks": Integer, "sha256": Text})
    chunk = {"blob_id": Text, "position": Integer, "created_at": DateTime, "data": LargeBinary}
    _table("blob_chunks", ["blob_id", "position"], chunk)
    key = {"name": Text, "sha256": Text, "scopes": Text, "created_at": DateTime, "revoked_at?": DateTime}
    _table("api_keys", ["name"], key, unique=("sha256",))
    dataset = {"name": Text, "digest": Text, "blob_id": Text, "details": JSON}
    _table("datasets", ["name"], dataset | made, blob_id="blobs.id")

    version = {"id": Text, "model": Text, "number": Integer, "dataset?": Text, "digest": Text}
    version |= {"model_blob_id": Text, "evidence_blob_id": Text, "details": JSON}
    links = {"dataset": "datasets.name", "model_blob_id": "blobs.id", "evidence_blob_id": "blobs.id"}
    _table("versions", ["id"], version | made, unique=("model", "number"), **links)

    policy = {"name": Text, "revision": Integer, "tracks": Boolean, "log_id": Integer, "secret": Text}
    _table("policies", ["name"], policy, unique=("log_id",))
    change = {"policy": Text, "number": Integer, "version_id": Text, "dataset?": Text}
    change |= {"settings": JSON, "rule": JSON, "report": JSON, "note?": Text}
    links = {"policy": "policies.name", "version_id": "versions.id", "dataset": "datasets.name"}
    _table("revisions", ["policy", "number"], change | made, unique=(), **links)

    job = {"id": Text, "number": Integer, "kind": Text, "request": JSON, "dataset?": Text, "blob_id?": Text}
    job |= {"state": Text, "progress": Double, "stage": Text, "result?": JSON, "error?": JSON}
    job |= {"attempts": Integer, "claim?": Text, "lease_until?": DateTime, "finished_at?": DateTime}
    _table("jobs", ["id"], job | made, unique=("number",), dataset="datasets.name", blob_id="blobs.id")

    tally = {"id": Text, "log_id": Integer, "revision": Integer, "started_at": Double, "seconds": Integer}
    _table("tallies", ["id"], tally | {"counts": LargeBinary})
    decision = {"log_id": Integer, "id": Text().with_variant(Text(collation="C"), "postgresql"), "revision": Integer}
    decision |= {"decided_at": BigInteger, "entry": LargeBinary, "record?": LargeBinary}
    _table("decisions", ["log_id", "id"], decision | {"outcome?": Text, "outcome_at?": BigInteger})

    pins = [(table, "dataset") for table in ("versions", "revisions", "jobs")]
    by_time = [("tallies", "log_id", "started_at"), ("decisions", "log_id", "decided_at")]
    for table, *columns in [*pins, *by_time, ("revisions", "version_id"), ("jobs", "state"), ("tallies", "seconds")]:
        op.create_index("_".join(["ix", table, *columns]), table, columns)

"""Every table of the database, as an ORM model."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    ForeignKey,
    Index,
    MetaData,
    SmallInteger,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

MICROSECONDS = 1_000_000  # in a second

_TEXT_IN_BYTE_ORDER = Text().with_variant(Text(collation="C"), "postgresql")


class _UtcTime(TypeDecorator[datetime]):
    """A time, stored in UTC and without an offset, because SQLite would drop an offset unconverted."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: object) -> datetime | None:
        return None if value is None else value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: object) -> datetime | None:
        return None if value is None else value.replace(tzinfo=UTC)


class Row(DeclarativeBase):
    """The base of every model."""

    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    # JSON and not JSONB, which reorders keys: the order of actions breaks ties.
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        datetime: _UtcTime,
        str: Text,
        dict[str, Any]: JSON(none_as_null=True),
    }


class Counter(Row):
    """The last number that was given out under a name. See `counters.py`."""

    __tablename__ = "counters"

    name: Mapped[str] = mapped_column(primary_key=True)
    last: Mapped[int] = mapped_column(BigInteger)


class Blob(Row):
    """A large value that is published. See `blobs.py`."""

    __tablename__ = "blobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    chunks: Mapped[int]
    sha256: Mapped[str]


class Chunk(Row):
    """A piece of a blob. It is written before its `Blob` row is, so it has no foreign key."""

    __tablename__ = "blob_chunks"

    blob_id: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    created_at: Mapped[datetime]
    data: Mapped[bytes]


class KeyRow(Row):
    """An API key. A revoked one keeps its row, because the audit trail goes by names."""

    __tablename__ = "api_keys"

    name: Mapped[str] = mapped_column(primary_key=True)
    sha256: Mapped[str] = mapped_column(unique=True)
    scopes: Mapped[str]  # separated by spaces
    policies: Mapped[str | None]  # those that it is limited to, likewise
    created_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]

    @property
    def scope_list(self) -> list[str]:
        return self.scopes.split()

    @property
    def policy_list(self) -> list[str] | None:
        return None if self.policies is None else self.policies.split()


class DatasetRow(Row):
    """An uploaded table. Its blob is Parquet."""

    __tablename__ = "datasets"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str]
    blob_id: Mapped[str] = mapped_column(ForeignKey(Blob.id))
    details: Mapped[dict[str, Any]]  # rows, columns, warnings
    created_at: Mapped[datetime]
    created_by: Mapped[str]


class VersionRow(Row):
    """A trained version of a model.

    Its out-of-fold predictions (`evidence_blob_id`) are a blob of their own, so that a scoring worker never loads them.
    """

    __tablename__ = "versions"
    __table_args__ = (UniqueConstraint("model", "number"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str]
    number: Mapped[int]
    dataset: Mapped[str | None] = mapped_column(ForeignKey(DatasetRow.name), index=True)
    digest: Mapped[str]
    model_blob_id: Mapped[str] = mapped_column(ForeignKey(Blob.id))
    evidence_blob_id: Mapped[str] = mapped_column(ForeignKey(Blob.id))
    details: Mapped[dict[str, Any]]  # a `StoredDetails`
    created_at: Mapped[datetime]
    created_by: Mapped[str]


class PolicyRow(Row):
    """A policy: a name, which points to its live revision."""

    __tablename__ = "policies"

    name: Mapped[str] = mapped_column(primary_key=True)
    revision: Mapped[int]  # the live one
    tracks: Mapped[bool]  # whether that one tracks its prior
    log_id: Mapped[int] = mapped_column(unique=True)  # of its decisions and counts; a policy made anew has another
    secret: Mapped[str]  # keys the fingerprints of its records


class RevisionRow(Row):
    """One revision of a policy.

    `settings` are what was stated, `rule` is the `CompiledPolicy` that they came to, and `report` is what the API
    says of that.
    """

    __tablename__ = "revisions"

    policy: Mapped[str] = mapped_column(ForeignKey(PolicyRow.name), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(ForeignKey(VersionRow.id), index=True)
    dataset: Mapped[str | None] = mapped_column(ForeignKey(DatasetRow.name), index=True)  # its evidence_dataset
    settings: Mapped[dict[str, Any]]
    rule: Mapped[dict[str, Any]]
    report: Mapped[dict[str, Any]]
    note: Mapped[str | None]
    created_at: Mapped[datetime]
    created_by: Mapped[str]


class DecisionRow(Row):
    """A stored decision, with its outcome once that is reported.

    It has no foreign key, whose check would take as long as the insert: `retention.py` removes what is left over.
    """

    __tablename__ = "decisions"
    __table_args__ = (Index(None, "log_id", "decided_at"),)

    log_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    id: Mapped[str] = mapped_column(_TEXT_IN_BYTE_ORDER, primary_key=True)
    revision: Mapped[int]
    decided_at: Mapped[int] = mapped_column(BigInteger)  # in microseconds since 1970
    entry: Mapped[bytes]  # see `decision_log.entries`
    record: Mapped[bytes | None]  # JSON
    outcome: Mapped[str | None]
    outcome_at: Mapped[int | None] = mapped_column(BigInteger)


class HistoryRow(Row):
    """The history of the policy with this log. Whoever changes that history locks this row first.

    It is made before a new policy is, so it has no foreign key. Nor have the next three, as with `DecisionRow`.
    """

    __tablename__ = "histories"

    log_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    catalog: Mapped[bytes]  # a `Catalog` as JSON


class HistoryRecordRow(Row):
    """What a history keeps of one record, from which the states of any version can be built."""

    __tablename__ = "history_records"
    __table_args__ = ({"sqlite_with_rowid": False},)

    history_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    id: Mapped[str] = mapped_column(_TEXT_IN_BYTE_ORDER, primary_key=True)  # its decision's, if it has one
    time: Mapped[float]  # the record's own, in seconds
    inputs: Mapped[bytes]  # a little-endian float64 for each of the catalog's inputs of that day
    action: Mapped[str]  # empty for a record that the policy did not decide
    outcome: Mapped[int] = mapped_column(SmallInteger)  # as reported: 1 if positive, -1 for none, -2 if withdrawn


class EntityRow(Row):
    """One entity's decayed sums, in one of the views that a history's catalog lists."""

    __tablename__ = "history_entities"

    view_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)  # a keyed hash
    state: Mapped[bytes]  # see `history/kernels.py`


class ErasureRow(Row):
    """The keyed hash of an entity or an id that was erased, so that no stored dataset brings it back."""

    __tablename__ = "history_erasures"

    history_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)


class TallyRow(Row):
    """Counts of what one revision scored in `seconds` from `started_at`. Rows add up, and older ones are merged."""

    __tablename__ = "tallies"
    __table_args__ = (Index(None, "log_id", "started_at"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    log_id: Mapped[int]
    revision: Mapped[int]
    started_at: Mapped[float]  # in seconds since 1970
    seconds: Mapped[int] = mapped_column(index=True)
    counts: Mapped[bytes]  # zlib of float64s: the tally of `count_decisions`, then unseen categories by feature


class JobRow(Row):
    """A job. `dataset` and `blob_id` pin what it reads, until it ends. `claim` says whose result may count."""

    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(unique=True)
    kind: Mapped[str]
    request: Mapped[dict[str, Any]]
    dataset: Mapped[str | None] = mapped_column(ForeignKey(DatasetRow.name), index=True)
    blob_id: Mapped[str | None] = mapped_column(ForeignKey(Blob.id))
    state: Mapped[str] = mapped_column(index=True)
    progress: Mapped[float]
    stage: Mapped[str]
    result: Mapped[dict[str, Any] | None]
    error: Mapped[dict[str, Any] | None]
    attempts: Mapped[int]
    claim: Mapped[str | None]
    lease_until: Mapped[datetime | None]
    created_at: Mapped[datetime]
    created_by: Mapped[str]
    finished_at: Mapped[datetime | None]


class AuditRow(Row):
    """An entry of the audit trail. It outlives what it speaks of, and holds its request's `Idempotency-Key`."""

    __tablename__ = "audit"
    __table_args__ = (Index(None, "by", "idempotency_key"),)

    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    at: Mapped[datetime]
    by: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str] = mapped_column(index=True)
    details: Mapped[dict[str, Any]]
    request_id: Mapped[str | None]
    idempotency_key: Mapped[str | None]
    fingerprint: Mapped[str | None]

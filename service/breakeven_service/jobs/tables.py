from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from breakeven_service.datasets.tables import DatasetRow
from breakeven_service.storage.blobs import Blob
from breakeven_service.storage.database import Row


class JobRow(Row):
    """`dataset` and `blob_id` pin what the job reads, until it ends. `claim` says whose result may count."""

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

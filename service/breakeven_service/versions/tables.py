from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from breakeven_service.datasets.tables import DatasetRow
from breakeven_service.storage.blobs import Blob
from breakeven_service.storage.database import Row


class VersionRow(Row):
    """The model has a blob of its own, so that a scoring worker never loads the evidence."""

    __tablename__ = "versions"
    __table_args__ = (UniqueConstraint("model", "number"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str]
    number: Mapped[int]
    dataset: Mapped[str | None] = mapped_column(ForeignKey(DatasetRow.name), index=True)
    digest: Mapped[str]
    model_blob_id: Mapped[str] = mapped_column(ForeignKey(Blob.id))
    evidence_blob_id: Mapped[str] = mapped_column(ForeignKey(Blob.id))
    details: Mapped[dict[str, Any]]  # schemas.StoredDetails
    created_at: Mapped[datetime]
    created_by: Mapped[str]

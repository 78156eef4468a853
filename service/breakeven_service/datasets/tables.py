from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from breakeven_service.storage.blobs import Blob
from breakeven_service.storage.database import Row


class DatasetRow(Row):
    __tablename__ = "datasets"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str]
    blob_id: Mapped[str] = mapped_column(ForeignKey(Blob.id))
    details: Mapped[dict[str, Any]]  # rows, columns, warnings
    created_at: Mapped[datetime]
    created_by: Mapped[str]

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from breakeven_service.datasets.tables import DatasetRow
from breakeven_service.storage.database import Row
from breakeven_service.versions.tables import VersionRow


class PolicyRow(Row):
    __tablename__ = "policies"

    name: Mapped[str] = mapped_column(primary_key=True)
    revision: Mapped[int]  # the live one
    tracks: Mapped[bool]  # whether that one tracks its prior
    log_id: Mapped[int] = mapped_column(unique=True)  # of its decisions and counts; a policy made anew has another
    secret: Mapped[str]  # keys the fingerprints of its records


class RevisionRow(Row):
    """`settings` are what was stated, `rule` is what they came to, and `report` is what was said of that."""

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

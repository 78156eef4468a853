"""Finding, storing and deleting versions."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven._base.serialisation import digest_of, pack, unpack
from breakeven.errors import Conflict, NotFound, quote, quote_all
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.form import Model
from breakeven_service.core.clock import now
from breakeven_service.db import blobs
from breakeven_service.db.counters import next_number
from breakeven_service.db.database import Database
from breakeven_service.db.models import Blob, DatasetRow, RevisionRow, VersionRow
from breakeven_service.db.pages import Page, PageQuery, read_page
from breakeven_service.features.versions.derived_inputs import describe_derived_inputs
from breakeven_service.features.versions.errors import as_invalid_field, names_as_part
from breakeven_service.features.versions.schemas import ModelSummary, StoredDetails, Version


@dataclass(frozen=True, kw_only=True)
class StagedVersion:
    """A version whose large parts have been written, and which has no row or number yet."""

    model_name: str
    digest: str
    model_blob: Blob
    out_of_fold_blob: Blob
    details: dict[str, Any]


@contextmanager
def staged_version(
    database: Database, model_name: str, model: Model, out_of_fold: OutOfFoldPredictions, details: StoredDetails
) -> Iterator[StagedVersion]:
    """Writes a version's large parts. They are removed again unless `insert_version` commits inside the block."""
    with (
        blobs.staged(database, pack(model)) as model_blob,
        blobs.staged(database, pack(out_of_fold)) as out_of_fold_blob,
    ):
        yield StagedVersion(
            model_name=model_name,
            digest=digest_of(model),
            model_blob=model_blob,
            out_of_fold_blob=out_of_fold_blob,
            details={
                **details.model_dump(mode="json"),
                **describe_derived_inputs(model),
                "holds_training_rows": model.holds_training_rows,
            },
        )


def insert_version(session: Session, staged: StagedVersion, *, dataset: str | None, by: str) -> Version:
    """Makes a staged version its model's newest. `dataset` has its held-out rows, and cannot be deleted before it."""
    row = VersionRow(
        id=uuid.uuid4().hex,
        model=staged.model_name,
        number=next_number(session, f"models/{staged.model_name}"),
        dataset=dataset,
        digest=staged.digest,
        model_blob_id=blobs.publish(session, staged.model_blob),
        evidence_blob_id=blobs.publish(session, staged.out_of_fold_blob),
        details=staged.details,
        created_at=now(),
        created_by=by,
    )
    session.add(row)
    return describe_version(row)


def find_newest_versions(session: Session, name: str, count: int) -> Sequence[VersionRow]:
    """Up to `count` versions of a model, newest first."""
    newest_first = select(VersionRow).where(VersionRow.model == name).order_by(VersionRow.number.desc())
    return session.scalars(newest_first.limit(count)).all()


def find_version(session: Session, name: str, number: int | None, *, in_body: bool = False) -> VersionRow:
    """A version of the model `name`; with no `number`, the newest.

    If there is none, it raises NotFound; or InvalidInput if the version was named `in_body` and not in the path.
    """
    newest = find_newest_versions(session, name, 1)
    if not newest:
        error = NotFound(
            "model_not_found",
            f"There is no model {quote(name)}.",
            remedy=f"Train it with POST /v1/models/{name}/versions.",
            parts={"model": name},
        )
        raise as_invalid_field(error, "model") if in_body else error
    if number is None:
        return newest[0]
    row = session.scalar(select(VersionRow).where(VersionRow.model == name, VersionRow.number == number))
    if row is None:
        error = NotFound(
            "version_not_found",
            f"The model {quote(name)} has no version {number}. Its newest is {newest[0].number}.",
            parts={"model": name, "version": number, "newest_version": newest[0].number},
        )
        raise as_invalid_field(error, "version") if in_body else error
    return row


def find_fitted_dataset(session: Session, details: StoredDetails) -> DatasetRow | None:
    """A stored dataset, under any name, whose rows the version's out-of-fold predictions are for.

    The one of the name that it was trained under comes first, because another may have other notations.
    """
    same_rows = select(DatasetRow).where(DatasetRow.digest == details.fitted_on)
    dataset = session.scalar(same_rows.order_by(DatasetRow.name != (details.settings.dataset or "")).limit(1))
    if dataset is not None and details.has_out_of_fold_rows_in(dataset.digest):
        return dataset
    return None


def load_model(session: Session, row: VersionRow) -> Model:
    return unpack(blobs.read(session, row.model_blob_id), Model)


def load_out_of_fold(session: Session, row: VersionRow) -> OutOfFoldPredictions:
    return unpack(blobs.read(session, row.evidence_blob_id), OutOfFoldPredictions)


def get_version(database: Database, name: str, number: int) -> Version:
    with database.read() as session:
        return _describe_in_full(session, find_version(session, name, number))


def list_versions(database: Database, name: str, query: PageQuery) -> Page[Version]:
    with database.read() as session:
        _check_model_exists(session, name)
        versions = select(VersionRow).where(VersionRow.model == name)
        return read_page(session, versions, VersionRow.number, query, partial(_describe_in_full, session))


def get_model(database: Database, name: str) -> ModelSummary:
    with database.read() as session:
        _check_model_exists(session, name)
        return _summarise_model(session, name)


def list_models(database: Database, query: PageQuery) -> Page[ModelSummary]:
    with database.read() as session:
        names = select(VersionRow.model).distinct()
        return read_page(session, names, VersionRow.model, query, lambda name: _summarise_model(session, name))


def delete_version(database: Database, name: str, number: int) -> None:
    """Deletes a version, unless any revision of a policy uses it."""
    with database.write() as session:
        row = find_version(session, name, number)
        policies = session.scalars(select(RevisionRow.policy).where(RevisionRow.version_id == row.id).distinct()).all()
        if policies:
            raise Conflict(
                "version_in_use",
                f"Version {number} of {quote(name)} is needed by the policy {quote_all(policies)}, "
                "now or for a rollback.",
                remedy="Delete the policy first.",
                parts={"model": name, "version": number, "policies": names_as_part(policies)},
            )
        session.delete(row)
        blobs.unpublish(session, row.model_blob_id, row.evidence_blob_id)
    blobs.discard(database, row.model_blob_id, row.evidence_blob_id)


def describe_version(row: VersionRow) -> Version:
    """A stored version as the API shows it."""
    return Version.model_validate(
        {
            "model": row.model,
            "version": row.number,
            **row.details,
            "digest": row.digest,
            "created_at": row.created_at,
            "created_by": row.created_by,
        }
    )


def _describe_in_full(session: Session, row: VersionRow) -> Version:
    """Describes a version, and reads its model if its details do not say whether that holds training rows."""
    version = describe_version(row)
    if version.holds_training_rows is None:
        version.holds_training_rows = load_model(session, row).holds_training_rows
    return version


def _check_model_exists(session: Session, name: str) -> None:
    find_version(session, name, None)


def _summarise_model(session: Session, name: str) -> ModelSummary:
    numbers = sorted(session.scalars(select(VersionRow.number).where(VersionRow.model == name)))
    return ModelSummary(name=name, latest_version=numbers[-1], versions=numbers)

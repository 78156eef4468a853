"""Finding, storing and deleting versions."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven._base.serialisation import digest_of, pack, unpack
from breakeven.errors import Conflict, InvalidInput, NotFound, quote, quote_all
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.form import Model
from breakeven_service.core.clock import now
from breakeven_service.db import blobs
from breakeven_service.db.counters import next_number
from breakeven_service.db.database import Database
from breakeven_service.db.models import RevisionRow, VersionRow
from breakeven_service.db.pages import Page, PageQuery, page_of
from breakeven_service.features.versions.schemas import ModelSummary, StoredDetails, Version


@contextmanager
def staged_version(
    database: Database, name: str, model: Model, evidence: OutOfFoldPredictions, details: StoredDetails, *, by: str
) -> Iterator[Callable[[Session, str | None], Version]]:
    """Writes the large parts, and gives the function that publishes the version, pinning a dataset."""
    digest = digest_of(model)
    with blobs.staged(database, pack(model)) as model_blob, blobs.staged(database, pack(evidence)) as evidence_blob:

        def publish(session: Session, dataset: str | None) -> Version:
            row = VersionRow(
                id=uuid.uuid4().hex,
                model=name,
                number=next_number(session, f"models/{name}"),
                dataset=dataset,
                digest=digest,
                model_blob_id=blobs.publish(session, model_blob),
                evidence_blob_id=blobs.publish(session, evidence_blob),
                details=details.model_dump(mode="json") | {"holds_training_rows": model.holds_training_rows},
                created_at=now(),
                created_by=by,
            )
            session.add(row)
            return version_view(row)

        yield publish


def newest_versions(session: Session, name: str, count: int) -> Sequence[VersionRow]:
    return session.scalars(
        select(VersionRow).where(VersionRow.model == name).order_by(VersionRow.number.desc()).limit(count)
    ).all()


def find_version(session: Session, name: str, number: int | None, *, in_body: bool = False) -> VersionRow:
    """With no `number`, the newest."""
    newest = row = next(iter(newest_versions(session, name, 1)), None)
    if number is not None:
        row = session.scalar(select(VersionRow).where(VersionRow.model == name, VersionRow.number == number))
    if row is not None:
        return row
    if newest is None:
        field, detail = "model", f"There is no model {quote(name)}. Train it with POST /v1/models/{name}/versions."
    else:
        field, detail = "version", f"The model {quote(name)} has no version {number}. Its newest is {newest.number}."
    code = f"{field}_not_found"
    raise InvalidInput(code, detail, at=f"/{field}") if in_body else NotFound(code, detail)


def load_model(session: Session, row: VersionRow) -> Model:
    return unpack(blobs.read(session, row.model_blob_id), Model)


def load_evidence(session: Session, row: VersionRow) -> OutOfFoldPredictions:
    return unpack(blobs.read(session, row.evidence_blob_id), OutOfFoldPredictions)


def get_version(database: Database, name: str, number: int) -> Version:
    with database.read() as session:
        return version_view(find_version(session, name, number))


def list_versions(database: Database, name: str, query: PageQuery) -> Page[Version]:
    with database.read() as session:
        find_version(session, name, None)
        versions = select(VersionRow).where(VersionRow.model == name)
        return page_of(session, versions, VersionRow.number, query, version_view)


def get_model(database: Database, name: str) -> ModelSummary:
    with database.read() as session:
        return _summary(session, find_version(session, name, None).model)


def list_models(database: Database, query: PageQuery) -> Page[ModelSummary]:
    with database.read() as session:
        names = select(VersionRow.model).distinct()
        return page_of(session, names, VersionRow.model, query, lambda name: _summary(session, name))


def delete_version(database: Database, name: str, number: int) -> None:
    with database.write() as session:
        row = find_version(session, name, number)
        if users := session.scalars(
            select(RevisionRow.policy).where(RevisionRow.version_id == row.id).distinct()
        ).all():
            raise Conflict(
                "version_in_use",
                f"Version {number} of {quote(name)} is needed by the policy {quote_all(users)}, now or for a rollback. "
                "Delete the policy first.",
            )
        session.delete(row)
        blobs.unpublish(session, row.model_blob_id, row.evidence_blob_id)
    blobs.discard(database, row.model_blob_id, row.evidence_blob_id)


def version_view(row: VersionRow) -> Version:
    own = {"digest": row.digest, "created_at": row.created_at, "created_by": row.created_by}
    return Version.model_validate({"model": row.model, "version": row.number, **row.details, **own})


def _summary(session: Session, name: str) -> ModelSummary:
    numbers = sorted(session.scalars(select(VersionRow.number).where(VersionRow.model == name)))
    return ModelSummary(name=name, latest_version=numbers[-1], versions=numbers)

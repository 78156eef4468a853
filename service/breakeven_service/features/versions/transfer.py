"""Versions as files: out to another instance, and in from one or from another library."""

from typing import Any

import msgspec
import numpy as np
from pydantic import ValidationError
from sqlalchemy import select

from breakeven._base.serialisation import GZIP_MARK, digest_of, pack, unpack
from breakeven.decision.priors import class_priors
from breakeven.errors import InvalidInput
from breakeven.model.check import check_model
from breakeven.model.explain import TYPICAL_VALUES
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.form import Model
from breakeven.model.importing.read import read_foreign
from breakeven_service.db import blobs
from breakeven_service.db.database import Database
from breakeven_service.db.models import DatasetRow
from breakeven_service.features.datasets.operations import find_dataset
from breakeven_service.features.versions.operations import find_version, load_evidence, load_model, staged_version
from breakeven_service.features.versions.schemas import ImportQuery, StoredDetails, TrainingSettings, Version
from breakeven_service.features.versions.training import check_settings
from breakeven_service.jobs.operations import enqueue
from breakeven_service.jobs.schemas import Job


class _Export(msgspec.Struct):
    details: dict[str, Any]
    digest: str
    model: Model
    evidence: OutOfFoldPredictions


def export_version(database: Database, name: str, number: int) -> bytes:
    with database.read() as session:
        row = find_version(session, name, number)
        export = _Export(row.details, row.digest, load_model(session, row), load_evidence(session, row))
    return pack(export)


def import_file(database: Database, name: str, data: bytes, query: ImportQuery, *, by: str) -> Version | Job:
    """An export is stored at once. Another library's model needs calibrating, which is a job."""
    if data.startswith(GZIP_MARK):
        if stated := sorted(query.model_dump(exclude={"wait"}, exclude_defaults=True)):
            detail = f"A Breakeven export is calibrated already. Leave out ?{stated[0]}=."
            raise InvalidInput("invalid_input", detail, at=f"/{stated[0]}")
        return _import_export(database, name, unpack(data, _Export), by=by)
    library = read_foreign(data).trainer
    settings = TrainingSettings(**query.model_dump(exclude={"wait", "predictions"}, exclude_defaults=True))
    with database.read() as session:
        dataset = check_settings(session, settings, needed_for=f"calibrating a {library} model")
    request = {"model": name, "settings": settings.model_dump(), "predictions": query.predictions}
    with blobs.staged(database, data) as blob, database.write() as session:
        find_dataset(session, dataset, at="/dataset")
        return enqueue(session, "import", request, by=by, dataset=dataset, blob_id=blobs.publish(session, blob))


def _import_export(database: Database, name: str, export: _Export, *, by: str) -> Version:
    check_model(export.model)
    details = _checked_details(export)
    with (
        staged_version(database, name, export.model, export.evidence, details, by=by) as publish,
        database.write() as session,
    ):
        same = session.scalar(select(DatasetRow).where(DatasetRow.digest == details.fitted_on).limit(1))
        return publish(session, same.name if same and details.has_evidence_in(same.digest) else None)


def _checked_details(export: _Export) -> StoredDetails:
    damaged = InvalidInput("invalid_model", "The file's parts do not agree with each other. Export it again.")
    try:
        details = StoredDetails.model_validate(export.details)
    except ValidationError:
        raise damaged from None
    classes, priors = details.classes, np.array(list(details.training_priors.values()))
    if not (
        export.digest == digest_of(export.model)
        and classes == list(details.training_priors)
        and len(classes) == len(export.model.stack.bias) + 1
        and (details.positive, details.training_prior) == (classes[-1], priors[-1])
        and (priors > 0).all()
        and abs(priors.sum() - 1) < 1e-6
        and [(each.name, each.type) for each in details.features] == [(f.name, f.type) for f in export.model.features]
        and [len(values) for values in details.typical] == [TYPICAL_VALUES] * len(details.features)
        and _is_evidence(export.evidence, len(classes))
    ):
        raise damaged
    if details.settings.prior is not None:
        class_priors(details.settings.prior, classes, priors)
    return details


def _is_evidence(evidence: OutOfFoldPredictions, classes: int) -> bool:
    count = evidence.rows.size
    return bool(
        all(each.shape == (count,) for each in (evidence.rows, evidence.labels, evidence.weights, evidence.folds))
        and evidence.probabilities.shape == (count, classes)
        and np.array_equal(np.unique(evidence.labels), np.arange(classes))
        and ((evidence.probabilities >= 0) & (evidence.probabilities <= 1)).all()
        and ((evidence.weights > 0) & (evidence.weights < 1e100)).all()
        and (np.diff(evidence.rows, prepend=-1) > 0).all()
    )

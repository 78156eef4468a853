from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from breakeven_service.db.pages import Page
from breakeven_service.features.versions import features, operations, training, transfer
from breakeven_service.features.versions.schemas import Features, ImportQuery, ModelSummary, TrainingSettings, Version
from breakeven_service.http.routing import (
    FILE,
    FILE_BODY,
    CurrentCaller,
    Db,
    Paged,
    PathName,
    PathNumber,
    UploadBody,
    needs,
    router_for,
)
from breakeven_service.jobs.routes import ACCEPTED, Wait, answer_job

router = router_for("models", "/v1/models")


@router.post(
    "/{name}/versions", status_code=201, response_model=Version, responses=ACCEPTED, dependencies=needs("write")
)
async def train_version(
    request: Request,
    database: Db,
    caller: CurrentCaller,
    name: PathName,
    settings: TrainingSettings,
    wait: Wait = False,
) -> Response:
    """Fits and calibrates a model on the dataset's natural mix of classes. No live policy changes."""
    job = await run_in_threadpool(training.request_training, database, name, settings, by=caller.name)
    return await answer_job(request, database, job, wait=wait, status=201)


@router.post(
    "/{name}/imports",
    status_code=201,
    response_model=Version,
    responses=ACCEPTED,
    dependencies=needs("write"),
    openapi_extra=FILE_BODY,
)
async def import_version(
    request: Request,
    database: Db,
    caller: CurrentCaller,
    name: PathName,
    query: Annotated[ImportQuery, Query()],
    data: UploadBody,
) -> Response | Version:
    """The body is a Breakeven export, a LightGBM text model or an XGBoost JSON model."""
    made = await run_in_threadpool(transfer.import_file, database, name, data, query, by=caller.name)
    return made if isinstance(made, Version) else await answer_job(request, database, made, wait=query.wait, status=201)


@router.get("", dependencies=needs("read"))
def list_models(database: Db, query: Paged) -> Page[ModelSummary]:
    return operations.list_models(database, query)


@router.get("/{name}", dependencies=needs("read"))
def get_model(database: Db, name: PathName) -> ModelSummary:
    return operations.get_model(database, name)


@router.get("/{name}/versions", dependencies=needs("read"))
def list_versions(database: Db, name: PathName, query: Paged) -> Page[Version]:
    return operations.list_versions(database, name, query)


@router.get("/{name}/versions/{version}", dependencies=needs("read"))
def get_version(database: Db, name: PathName, version: PathNumber) -> Version:
    return operations.get_version(database, name, version)


@router.get("/{name}/versions/{version}/features", dependencies=needs("read"))
def get_features(database: Db, name: PathName, version: PathNumber) -> Features:
    """How much each feature moves the scores, and what its values look like."""
    return features.describe_features(database, name, version)


@router.get(
    "/{name}/versions/{version}/export",
    response_class=Response,
    responses={200: {"content": {"application/gzip": FILE}}},
    dependencies=needs("read"),
)
def export_version(database: Db, name: PathName, version: PathNumber) -> Response:
    """One file that gives the same answers on another instance."""
    headers = {"Content-Disposition": f'attachment; filename="{name}-{version}.breakeven"'}
    return Response(transfer.export_version(database, name, version), headers=headers, media_type="application/gzip")


@router.delete("/{name}/versions/{version}", status_code=204, dependencies=needs("write"))
def delete_version(database: Db, name: PathName, version: PathNumber) -> None:
    operations.delete_version(database, name, version)

"""The routes that read, export and delete versions. Those that make one are in `training.py` and `importing.py`."""

from fastapi import Response

from breakeven.errors import warning_fields
from breakeven_service.auth.caller import Caller
from breakeven_service.db.pages import Page
from breakeven_service.features.versions import exports, importances, operations
from breakeven_service.features.versions.schemas import Features, ModelSummary, Version
from breakeven_service.http.routing import (
    FILE,
    REPORT,
    CurrentCaller,
    Db,
    Paged,
    PathName,
    PathNumber,
    needs,
    router_for,
)

router = router_for("models", "/v1/models")


def _as_shown_to(caller: Caller, version: Version) -> Version:
    """A limited key gets none of a version's warnings, which may quote a cell."""
    return version.model_copy(update=warning_fields([])) if caller.is_limited else version


@router.get("", dependencies=needs("read"))
def list_models(database: Db, query: Paged) -> Page[ModelSummary]:
    return operations.list_models(database, query)


@router.get("/{name}", dependencies=needs("read"))
def get_model(database: Db, name: PathName) -> ModelSummary:
    return operations.get_model(database, name)


@router.get("/{name}/versions", dependencies=needs("read"))
def list_versions(database: Db, caller: CurrentCaller, name: PathName, query: Paged) -> Page[Version]:
    page = operations.list_versions(database, name, query)
    return page.model_copy(update={"items": [_as_shown_to(caller, version) for version in page.items]})


@router.get("/{name}/versions/{version}", dependencies=needs("read"))
def get_version(database: Db, caller: CurrentCaller, name: PathName, version: PathNumber) -> Version:
    return _as_shown_to(caller, operations.get_version(database, name, version))


@router.get("/{name}/versions/{version}/features", dependencies=[*needs("read"), REPORT])
def get_features(database: Db, caller: CurrentCaller, name: PathName, version: PathNumber) -> Features:
    """How much each feature moves the scores, and what its values look like."""
    return importances.describe_features(database, name, version, is_limited=caller.is_limited)


@router.get(
    "/{name}/versions/{version}/export",
    response_class=Response,
    responses={200: {"content": {"application/gzip": FILE}}},
    dependencies=[*needs("read"), REPORT],
)
def export_version(database: Db, name: PathName, version: PathNumber) -> Response:
    """One file that gives the same answers on another instance."""
    headers = {"Content-Disposition": f'attachment; filename="{name}-{version}.breakeven"'}
    return Response(exports.export_version(database, name, version), headers=headers, media_type="application/gzip")


@router.delete("/{name}/versions/{version}", status_code=204, dependencies=needs("write"))
def delete_version(database: Db, name: PathName, version: PathNumber) -> None:
    operations.delete_version(database, name, version)

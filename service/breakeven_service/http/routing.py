"""What a feature's routes are built from: its router, the scope check, and the types of a route's parameters."""

import json
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer, SecurityScopes
from pydantic import BaseModel

from breakeven_service.auth.caller import Caller, KeyScope
from breakeven_service.core.settings import MEGABYTE, Settings
from breakeven_service.db.database import Database
from breakeven_service.db.pages import PageQuery
from breakeven_service.http.admission import AdmissionLimiter
from breakeven_service.http.bodies import admit, read_body
from breakeven_service.http.control import ControlRoute, recheck_access
from breakeven_service.http.forms import FORM, extract_file, media_type_of
from breakeven_service.http.idempotency import check_idempotency_key, read_idempotency_key
from breakeven_service.http.schemas import NAME_PATTERN

# Pieces of the OpenAPI document.
FILE = {"schema": {"type": "string", "format": "binary"}}
_FILE_IN_A_FORM = {"schema": {"type": "object", "properties": {"file": FILE["schema"]}}}
FILE_BODY = {
    "requestBody": {"required": True, "content": {"application/octet-stream": FILE, FORM.decode(): _FILE_IN_A_FORM}}
}
_PROBLEM = {
    "description": "A problem (RFC 9457).",
    "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
}

_bearer = HTTPBearer(auto_error=False, scheme_name="key")  # only documents: the middleware has checked the key


def router_for(feature: str, prefix: str) -> APIRouter:
    """The router of a feature, whose name is its tag in the OpenAPI document."""
    return APIRouter(
        prefix=prefix, tags=[feature], route_class=ControlRoute, responses={"4XX": _PROBLEM, "5XX": _PROBLEM}
    )


def needs(scope: KeyScope) -> list[Any]:
    """The `dependencies` of a route that needs a key with this scope."""
    return [Security(_check_scope, scopes=[scope])]


def json_body(shape: type[BaseModel], *file_types: str) -> dict[str, Any]:
    """The `openapi_extra` of a route that decodes its body itself: JSON of this shape, or a file of these types."""
    schema = shape.model_json_schema()
    definitions = schema.pop("$defs", {})
    text = json.dumps(schema)
    for name, definition in definitions.items():  # inside the OpenAPI document, a reference would lead nowhere
        text = text.replace(json.dumps({"$ref": f"#/$defs/{name}"}), json.dumps(definition))
    content = {"application/json": {"schema": json.loads(text)}, **dict.fromkeys(file_types, FILE)}
    return {"requestBody": {"required": True, "content": content}}


# These are coroutines because FastAPI would run a plain function on a thread.
async def _get_caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


async def _get_database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def _get_settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


async def _check_scope(request: Request, needed: SecurityScopes, _: Annotated[object, Depends(_bearer)]) -> None:
    caller = await _get_caller(request)
    caller.require(needed.scope_str)


async def _read_file(request: Request, max_megabytes: int, limiter: AdmissionLimiter) -> bytes:
    """The body, or the file in it if it is a form, once the limiter has admitted the request."""
    body = await read_body(request.scope, request.receive, max_megabytes * MEGABYTE, limiter)
    await admit(request.scope, limiter, len(body))
    content_type = request.headers.get("content-type", "").encode("latin-1")
    if media_type_of(content_type) == FORM:
        body = await run_in_threadpool(extract_file, body, content_type)
    await recheck_access(request)
    return body


async def _read_upload(request: Request) -> bytes:
    body = await _read_file(request, request.app.state.settings.max_upload_mb, request.app.state.uploads)
    await check_idempotency_key(request, body)
    return body


async def _read_bulk_body(request: Request) -> bytes:
    body = await _read_file(request, request.app.state.settings.max_score_json_mb, request.app.state.bulk_bodies)
    await read_idempotency_key(request, body)
    return body


async def _admit_report(request: Request) -> AsyncIterator[None]:
    async with request.app.state.reports.admit(request.receive, is_stoppable=True):
        await recheck_access(request)
        yield


async def _admit_storing_report(request: Request) -> AsyncIterator[None]:
    async with request.app.state.reports.admit(request.receive, is_stoppable=False):
        await recheck_access(request)
        yield


async def _flush_tallies(request: Request) -> None:
    await request.app.state.tallies.write()


ANY_KEY = [Depends(_bearer)]  # the `dependencies` of a route that needs no scope
# For a route whose work grows with what is stored: see `reports`. The permit goes back before the answer is sent.
REPORT = Depends(_admit_report, scope="function")
STORING_REPORT = Depends(_admit_storing_report, scope="function")  # once begun, it is finished
# Stores this worker's tallies first. Other workers' are up to a second behind.
FLUSH_TALLIES = Depends(_flush_tallies)

UploadBody = Annotated[bytes, Depends(_read_upload)]  # a dataset or a model file
BulkBody = Annotated[bytes, Depends(_read_bulk_body)]  # many outcomes or records
Db = Annotated[Database, Depends(_get_database)]
AppSettings = Annotated[Settings, Depends(_get_settings)]
CurrentCaller = Annotated[Caller, Depends(_get_caller)]
Paged = Annotated[PageQuery, Query()]
PathName = Annotated[str, Path(pattern=NAME_PATTERN, openapi_examples={"loans": {"value": "loans"}})]
PathNumber = Annotated[int, Path(ge=1, lt=2**31)]

"""What a feature's routes are built from."""

import json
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
from breakeven_service.http.control import ControlRoute
from breakeven_service.http.forms import FORM, file_in, media_type_of
from breakeven_service.http.idempotency import check_key
from breakeven_service.http.schemas import NAME_PATTERN

FILE = {"schema": {"type": "string", "format": "binary"}}
IN_A_FORM = {FORM.decode(): {"schema": {"type": "object", "properties": {"file": FILE["schema"]}}}}
FILE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": FILE, **IN_A_FORM}}}

_bearer = HTTPBearer(auto_error=False, scheme_name="key")  # only documents: the gate has checked the key


def router_for(feature: str, prefix: str) -> APIRouter:
    problem = {
        "description": "A problem (RFC 9457).",
        "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    return APIRouter(
        prefix=prefix, tags=[feature], route_class=ControlRoute, responses={"4XX": problem, "5XX": problem}
    )


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


async def _check_scope(request: Request, needed: SecurityScopes, _: Annotated[object, Depends(_bearer)]) -> None:
    (await _caller(request)).require(needed.scope_str)


def needs(scope: KeyScope) -> list[Any]:
    return [Security(_check_scope, scopes=[scope])]


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def _settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


async def _file(request: Request, megabytes: int, room: AdmissionLimiter) -> bytes:
    """The body, or the file in it if it is a form."""
    body = await read_body(request.scope, request.receive, megabytes * MEGABYTE, room)
    await admit(request.scope, room, len(body))
    content_type = request.headers.get("content-type", "").encode("latin-1")
    if media_type_of(content_type) == FORM:
        body = await run_in_threadpool(file_in, body, content_type)
    await check_key(request, body)
    return body


async def _uploaded(request: Request) -> bytes:
    return await _file(request, request.app.state.settings.max_upload_mb, request.app.state.uploads)


async def _bulk(request: Request) -> bytes:
    return await _file(request, request.app.state.settings.max_score_json_mb, request.app.state.reports)


async def _write_own_counts(request: Request) -> None:
    await request.app.state.tallies.write()


def json_body(shape: type[BaseModel], *file_types: str) -> dict[str, Any]:
    """Documents a body that the route decodes itself."""
    schema = shape.model_json_schema()
    for name, part in schema.pop("$defs", {}).items():
        schema = json.loads(json.dumps(schema).replace(json.dumps({"$ref": f"#/$defs/{name}"}), json.dumps(part)))
    content = {"application/json": {"schema": schema}, **dict.fromkeys(file_types, FILE)}
    return {"requestBody": {"required": True, "content": content}}


ANY_KEY = [Depends(_bearer)]
WITH_OWN_COUNTS = Depends(_write_own_counts)  # other workers' counts are up to a second behind
BulkBody = Annotated[bytes, Depends(_bulk)]
UploadBody = Annotated[bytes, Depends(_uploaded)]
Db = Annotated[Database, Depends(_database)]
AppSettings = Annotated[Settings, Depends(_settings)]
CurrentCaller = Annotated[Caller, Depends(_caller)]
Paged = Annotated[PageQuery, Query()]
PathName = Annotated[str, Path(pattern=NAME_PATTERN, openapi_examples={"loans": {"value": "loans"}})]
PathNumber = Annotated[int, Path(ge=1, lt=2**31)]

"""Builds the route that queues a kind of job, from the kind's declaration."""

import re
from collections.abc import Awaitable, Callable
from inspect import Parameter, Signature
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from breakeven_service.auth.caller import Caller
from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database
from breakeven_service.http.routing import (
    FILE_BODY,
    AppSettings,
    CurrentCaller,
    Db,
    PathName,
    PathNumber,
    UploadBody,
    needs,
    router_for,
)
from breakeven_service.jobs.kind import FileUpload, JobKind, JsonBody
from breakeven_service.jobs.operations import NewJob, validate_and_enqueue
from breakeven_service.jobs.routes import answer_job
from breakeven_service.jobs.schemas import Job

Wait = Annotated[bool, Query(description="Answer with the job's result or problem, in place of the job.")]

_PATH_PARAMETER = re.compile(r"\{(\w+)\}")


def build_router(kind: JobKind) -> APIRouter:
    """A router with the one route that queues jobs of this kind."""
    router = router_for(kind.tag, "")
    router.add_api_route(
        kind.path,
        _build_endpoint(kind),
        methods=["POST"],
        name=kind.operation,
        description=kind.description,
        dependencies=needs("write"),
        status_code=kind.status,
        response_model=kind.result,
        responses={202: {"model": Job, "description": "The job, without `wait`."}},
        openapi_extra=FILE_BODY if isinstance(kind.request, FileUpload) else None,
    )
    return router


def _build_endpoint(kind: JobKind) -> Callable[..., Awaitable[Response | BaseModel]]:
    async def endpoint(
        http_request: Request, database: Database, settings: Settings, caller: Caller, **arguments: Any
    ) -> Response | BaseModel:
        request = arguments.pop("request")
        if isinstance(kind.request, FileUpload):
            wait = request.wait
        else:
            wait = arguments.pop("wait")
            if request is None:
                request = kind.request.model()

        if kind.answer_at_once is not None:
            result = await run_in_threadpool(kind.answer_at_once, database, request, by=caller.name, **arguments)
            if result is not None:
                return result

        def validate() -> NewJob:
            if kind.before_validating is not None:
                kind.before_validating(database, request)
            with database.read() as session:
                return kind.validate(session, request, **arguments)

        job = await run_in_threadpool(validate_and_enqueue, database, settings, kind.name, validate, by=caller.name)
        return await answer_job(http_request, database, job, wait=wait, status=kind.status)

    # FastAPI learns from a signature what to parse, check and document, and that differs from kind to kind.
    endpoint.__signature__ = _build_signature(kind)  # type: ignore[attr-defined]
    return endpoint


def _build_signature(kind: JobKind) -> Signature:
    """The parameters that a handwritten endpoint for this kind would declare."""
    parameters = [
        _parameter("http_request", Request),
        _parameter("database", Db),
        _parameter("settings", AppSettings),
        _parameter("caller", CurrentCaller),
    ]
    for name in _PATH_PARAMETER.findall(kind.path):
        parameters.append(_parameter(name, PathNumber if name == "version" else PathName))
    if isinstance(kind.request, FileUpload):
        parameters.append(_parameter("request", Annotated[kind.request.query, Query()]))
        parameters.append(_parameter("file", UploadBody))
    else:
        parameters.append(_body_parameter(kind.request))
        parameters.append(_parameter("wait", Wait, default=False))
    return Signature(parameters)


def _body_parameter(body: JsonBody) -> Parameter:
    if body.required:
        return _parameter("request", body.model)
    return _parameter("request", Annotated[body.model | None, Body(title=body.title)], default=None)


def _parameter(name: str, annotation: object, *, default: object = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)

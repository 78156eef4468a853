"""The one place where an error becomes an HTTP answer: an RFC 9457 problem."""

from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Scope

from breakeven._base.schemas import build_invalid_input
from breakeven.errors import (
    BreakevenError,
    Failure,
    TooLarge,
    Unavailable,
    status_of,
)
from breakeven_service.core.logs import log
from breakeven_service.db.errors import DATABASE_ERRORS, is_damaged_file, is_disk_full, loggable_reason

_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "2"}}


class ProblemFault(BaseModel):
    pointer: str
    detail: str


class Problem(BaseModel):
    """The body of an error's answer."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str = Field(description="The cause and the remedy together.")
    cause: str = Field("", description="What is wrong.")
    remedy: str = Field("", description="What to do, in this API's terms. It may be empty.")
    parts: dict[str, Any] = Field({}, description="The names and numbers that the cause and the remedy mention.")
    errors: list[ProblemFault] = []

    def response(self, headers: dict[str, str] | None = None) -> Response:
        headers = _HEADERS_BY_STATUS.get(self.status, {}) | (headers or {})
        return Response(self.model_dump_json(), self.status, headers, "application/problem+json")


def to_problem(error: BaseException) -> Problem:
    """What a caller is told of any error. One that is not the caller's fault is also logged."""
    if isinstance(error, HTTPException):  # the router's own: no such path, or no such method
        code = HTTPStatus(error.status_code).name.lower()
        routing_error = BreakevenError(code, f"{error.detail}.", remedy="The routes are listed at /docs.")
        return _build_problem(error.status_code, routing_error)
    known_error = _as_breakeven_error(error)
    return _build_problem(status_of(known_error), known_error)


def plain_problem(status: int, code: str, detail: str) -> Problem:
    """A problem with a status that no class of error stands for."""
    return _build_problem(status, BreakevenError(code, detail))


def error_response(error: BaseException, scope: Scope) -> Response:
    """The answer to a failed request. It notes the error's code in `scope`, for the log."""
    problem = to_problem(error)
    scope["code"] = problem.code
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if (scope["own_path"] + "/").startswith("/v2/"):
        return _open_inference_response(problem, headers)
    return problem.response(headers)


async def answer_error(request: Request, error: Exception) -> Response:
    """`error_response`, as an exception handler of FastAPI's."""
    return error_response(error, request.scope)


def _open_inference_response(problem: Problem, headers: dict[str, str]) -> Response:
    """The Open Inference Protocol has its own shape of error, and its callers read only plain JSON."""
    status = 400 if problem.status == 422 else problem.status
    body = {"error": problem.detail, "code": problem.code}
    return JSONResponse(body, status, _HEADERS_BY_STATUS.get(status, {}) | headers)


def _build_problem(status: int, error: BreakevenError) -> Problem:
    return Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=error.code,
        detail=error.detail,
        cause=error.cause,
        remedy=error.remedy,
        parts=error.parts,
        errors=[ProblemFault(pointer=fault.pointer, detail=fault.detail) for fault in error.faults],
    )


def _as_breakeven_error(error: BaseException) -> BreakevenError:
    if isinstance(error, BreakevenError):
        return error
    if isinstance(error, RequestValidationError):
        return build_invalid_input(error.errors(), skipped_steps=1)
    if isinstance(error, ValidationError):
        return build_invalid_input(error.errors())
    if is_disk_full(error):
        log.error("The disk is full: %s", loggable_reason(error))
        cause = "The server's disk is full, so nothing can be stored."
        return Unavailable("disk_full", cause, remedy="Free some space.")
    if is_damaged_file(error):
        log.error("The database is damaged: %s", loggable_reason(error))
        return Failure("stored_data_damaged", "The database's file is damaged.", remedy="Restore it from a backup.")
    if isinstance(error, MemoryError):
        log.error("A request ran out of memory.")
        cause = "The server has not the memory for this request."
        return TooLarge("out_of_memory", cause, remedy="Send less at once.")
    if isinstance(error, DATABASE_ERRORS):
        log.error("The database failed: %s", loggable_reason(error))
        cause = "The database cannot be reached or written."
        return Unavailable("database_unavailable", cause, remedy="Try again shortly.")
    log.error("Unexpected %s", type(error).__name__, exc_info=error)
    return Failure("internal_error", "Breakeven failed.", remedy="Its log says where; please report it.")

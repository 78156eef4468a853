"""The one place where an error becomes an HTTP answer: an RFC 9457 problem."""

import logging
import sqlite3
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Scope

from breakeven.errors import (
    BreakevenError,
    Fault,
    InvalidInput,
    pointer,
    quote,
    status_of,
)
from breakeven_service.db.errors import DATABASE_ERRORS, database_reason, is_disk_full

log = logging.getLogger("breakeven")


_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "2"}}
_MAX_FAULTS = 20
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class ProblemFault(BaseModel):
    pointer: str
    detail: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    cause: str = ""
    remedy: str = ""
    parts: dict[str, Any] = {}
    errors: list[ProblemFault] = []

    def response(self, headers: dict[str, str] | None = None) -> Response:
        headers = _HEADERS.get(self.status, {}) | (headers or {})
        return Response(self.model_dump_json(), self.status, headers, "application/problem+json")


def problem_of(error: BaseException) -> Problem:
    if isinstance(error, RequestValidationError | ValidationError):
        skip = isinstance(error, RequestValidationError)  # "body", "query" or "path"
        faults = [_fault(each, each["loc"][skip:]) for each in error.errors()[:_MAX_FAULTS]]
        error = InvalidInput("invalid_input", " ".join(fault.detail for fault in faults[:3]), faults=faults)
    if isinstance(error, BreakevenError):
        problem = plain_problem(status_of(error), error.code, error.detail, error.faults)
        return problem.model_copy(update={"cause": error.cause, "remedy": error.remedy, "parts": error.parts})
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return plain_problem(error.status_code, code, f"{error.detail}. The routes are listed at /docs.")
    if is_disk_full(error):
        log.error("The disk is full: %s", database_reason(error))
        return plain_problem(503, "disk_full", "The server's disk is full, so nothing can be stored. Free some space.")
    if getattr(getattr(error, "orig", None), "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
        log.error("The database is damaged: %s", database_reason(error))
        return plain_problem(500, "stored_data_damaged", "The database's file is damaged. Restore it from a backup.")
    if isinstance(error, MemoryError):
        log.error("A request ran out of memory.")
        return plain_problem(413, "out_of_memory", "The server has not the memory for this request. Send less at once.")
    if isinstance(error, DATABASE_ERRORS):
        log.error("The database failed: %s", database_reason(error))
        return plain_problem(
            503, "database_unavailable", "The database cannot be reached or written. Try again shortly."
        )
    log.error("Unexpected %s", type(error).__name__, exc_info=error)
    return plain_problem(500, "internal_error", "Breakeven failed. Its log says where; please report it.")


def answer_for(error: BaseException, scope: Scope) -> Response:
    """The Open Inference Protocol has its own shape of error, and its callers read only plain JSON."""
    problem, headers = problem_of(error), dict(getattr(error, "headers", None) or {})
    scope["code"] = problem.code
    if not (scope["own_path"] + "/").startswith("/v2/"):
        return problem.response(headers)
    status = 400 if problem.status == 422 else problem.status
    return JSONResponse({"error": problem.detail, "code": problem.code}, status, _HEADERS.get(status, {}) | headers)


async def answer_error(request: Request, error: Exception) -> Response:
    return answer_for(error, request.scope)


def plain_problem(status: int, code: str, detail: str, faults: list[Fault] | None = None) -> Problem:
    errors = [ProblemFault(pointer=each.pointer, detail=each.detail) for each in faults or []]
    return Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail, errors=errors)


def _fault(error: Any, location: tuple[str | int, ...]) -> Fault:
    parts = [part for part in location if not str(part).startswith(("<", "[key]"))]  # tags of a union's branches
    name = ".".join(map(str, parts))[:200] or "The body"
    if error["type"] == "unknown_key":
        return Fault(pointer(*parts, error["ctx"]["key"]), error["ctx"]["detail"])
    if error["type"] == "missing":
        return Fault(pointer(*parts), f"{name} is required.")
    remedy = error["msg"].removeprefix("Value error, ").replace("Input should", "It should").rstrip(".")
    if error["type"] in ("model_type", "model_attributes_type", "dict_type"):
        remedy = "It should be a JSON object"
    if error["type"] == "string_pattern_mismatch" and "A-Za-z0-9._-" in remedy:
        remedy = "Use up to 100 letters, digits, dots, hyphens and underscores, starting with a letter or digit"
    return Fault(pointer(*parts), f"{name} is {quote(error['input'])}. {remedy}.")

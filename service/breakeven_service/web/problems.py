"""The one place where an error becomes an HTTP answer: an RFC 9457 problem."""

import logging
import traceback
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from breakeven.errors import (
    BreakevenError,
    Fault,
    InvalidInput,
    pointer,
    shown,
    status_of,
)

log = logging.getLogger("breakeven")

DATABASE_ERRORS = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
_MAX_FAULTS = 20


class ProblemFault(BaseModel):
    pointer: str
    detail: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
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
        return _problem(status_of(error), error.code, error.detail, error.faults)
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return _problem(error.status_code, code, f"{error.detail}. The routes are listed at /docs.")
    if isinstance(error, DATABASE_ERRORS):
        log.error("The database failed: %s", database_reason(error))
        return _problem(503, "database_unavailable", "The database cannot be reached or written. Try again shortly.")
    # An error's own message may quote a record, so only its type and place are logged.
    log.error("Unexpected %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return _problem(500, "internal_error", "Breakeven failed. Its log says where; please report it.")


def database_reason(error: BaseException) -> str:
    """The driver's first line; later ones may quote data."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


async def answer_error(_: Request, error: Exception) -> Response:
    return problem_of(error).response(dict(getattr(error, "headers", None) or {}))


def _problem(status: int, code: str, detail: str, faults: list[Fault] | None = None) -> Problem:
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
    return Fault(pointer(*parts), f"{name} is {shown(error['input'])}. {remedy}.")

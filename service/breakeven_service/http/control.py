"""The route class of the *control* routes, which is all of them but scoring."""

import json
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any

import pydantic_core
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from breakeven._base.schemas import build_invalid_input
from breakeven.errors import Conflict, InvalidInput, NotFound, PreconditionFailed, clip, quote
from breakeven_service.auth.access import check_body_reach
from breakeven_service.core.context import request_context
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.http.bodies import read_body
from breakeven_service.http.idempotency import check_idempotency_key, raise_if_repeated

MAX_CONTROL_BYTES = MEGABYTE

_ON_LOOP_BYTES = 2**12  # a longer body is parsed and validated on a thread
_MAX_SEARCHED_FAULTS = 25_000
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class ControlRoute(APIRoute):
    """A route whose body, if it declares one, is JSON of a bounded size, whatever its Content-Type says.

    The key is checked again when the body has arrived, and when the work is done. For a change that is as it commits.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if self.body_field is not None:
                request = await _read_json(request, self.body_field.field_info.annotation)
            elif request.method == "DELETE":
                await check_idempotency_key(request, b"")
            try:
                response = await handler(request)
            except (NotFound, Conflict, PreconditionFailed):
                await raise_if_repeated(request)  # the cause may be what its first did in the meantime
                raise
            context = request_context.get()
            if "caller" in request.scope and context is not None and not context.has_audit_entry:
                await recheck_access(request)
            return response

        return handle


async def recheck_access(request: Request) -> None:
    """Raises if the request's key would no longer be let in. Call it after a wait."""
    await request.app.state.access.recheck(request.scope)


async def _read_json(request: Request, body_type: Any) -> Request:
    """The request with its body read, parsed and checked against its key."""
    body = await read_body(request.scope, request.receive, MAX_CONTROL_BYTES, request.app.state.control_bodies)
    is_long = len(body) > _ON_LOOP_BYTES
    await recheck_access(request)
    value = await run_in_threadpool(_parse_json, body) if is_long else _parse_json(body)
    check_body_reach(request.scope["caller"], value)
    await check_idempotency_key(request, body)
    if is_long:  # FastAPI validates on the event loop, but takes a model as it is
        value = await run_in_threadpool(_validate, body_type, value)
    return _JsonRequest(request, body, value)


class _JsonRequest(Request):
    """A request whose body has been read and parsed, and which tells FastAPI that it is JSON."""

    def __init__(self, request: Request, body: bytes, value: object) -> None:
        other_headers = [(name, value) for name, value in request.scope["headers"] if name != b"content-type"]
        request.scope["headers"] = [*other_headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._content = body
        self._value = value

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._value


def _validate(body_type: Any, value: object) -> object:
    """The body as its model. Faults are counted before they are listed, because listing them holds the GIL."""
    try:
        return TypeAdapter(body_type).validate_python(value)
    except ValidationError as error:
        fault_count = error.error_count()
        if fault_count <= _MAX_SEARCHED_FAULTS:
            raise build_invalid_input(error.errors(include_url=False)) from None
    raise InvalidInput(
        "invalid_input",
        f"The body has {fault_count:,} faults.",
        remedy="Send a part of it, to be told what they are.",
        parts={"faults": fault_count},
    )


def _parse_json(body: bytes) -> object:
    if not body:
        return None
    try:
        value = pydantic_core.from_json(body.removeprefix(_BYTE_ORDER_MARK))
    except ValueError as error:
        raise InvalidInput("invalid_json", f"The body is not JSON: {error}.", remedy="Send one JSON object.") from None
    # Parsed a second time, because only the standard library's parser shows a key that is repeated.
    json.loads(body, object_pairs_hook=_refuse_repeated_keys)
    return value


def _refuse_repeated_keys(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        cause = f"The key {quote(key)} stands twice in one object."
        raise InvalidInput("invalid_json", cause, remedy="Keep one.", parts={"key": clip(key)})

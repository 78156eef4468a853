"""The route class of the *control* routes, which is all of them but scoring."""

import json
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any

import pydantic_core
from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.responses import Response

from breakeven.errors import InvalidInput, clip, quote
from breakeven_service.auth.access import check_body_reach
from breakeven_service.core.context import request_context
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.http.bodies import read_body
from breakeven_service.http.idempotency import check_idempotency_key

MAX_CONTROL_BYTES = MEGABYTE

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class ControlRoute(APIRoute):
    """A route whose body, if it declares one, is JSON of a bounded size, whatever its Content-Type says.

    The key is checked again when the body has arrived, and when the work is done. For a change that is as it commits.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if self.body_field is not None:
                body = await read_body(request.scope, request.receive, MAX_CONTROL_BYTES)
                await recheck_access(request)
                request = _JsonRequest(request, body)
                check_body_reach(request.scope["caller"], await request.json())
                await check_idempotency_key(request, body)
            response = await handler(request)
            context = request_context.get()
            if "caller" in request.scope and context is not None and not context.has_audit_entry:
                await recheck_access(request)
            return response

        return handle


async def recheck_access(request: Request) -> None:
    """Raises if the request's key would no longer be let in. Call it after a wait."""
    await request.app.state.access.recheck(request.scope)


class _JsonRequest(Request):
    """A request whose body has been read and parsed, and which tells FastAPI that it is JSON."""

    def __init__(self, request: Request, body: bytes) -> None:
        other_headers = [(name, value) for name, value in request.scope["headers"] if name != b"content-type"]
        request.scope["headers"] = [*other_headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._content = body
        self._value = _parse_json(body) if body else None

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._value


def _parse_json(body: bytes) -> object:
    try:
        value = pydantic_core.from_json(body.removeprefix(_BYTE_ORDER_MARK))
    except ValueError as error:
        raise InvalidInput("invalid_json", f"The body is not JSON: {error}.", remedy="Send one JSON object.") from None
    # Parsed a second time, because only the standard library's parser shows a key that is repeated.
    json.loads(body, object_pairs_hook=_refuse_repeated_keys)
    return value


def _refuse_repeated_keys(pairs: list[tuple[str, object]]) -> None:
    counts = Counter(key for key, _ in pairs)
    if len(counts) < len(pairs):
        key, _ = counts.most_common(1)[0]
        cause = f"The key {quote(key)} stands twice in one object."
        raise InvalidInput("invalid_json", cause, remedy="Keep one.", parts={"key": clip(key)})

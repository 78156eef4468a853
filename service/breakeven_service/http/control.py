"""The route class of everything but scoring."""

import json
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any

import pydantic_core
from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.responses import Response

from breakeven.errors import InvalidInput, quote
from breakeven_service.auth.access import check_body_reach
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.http.bodies import read_body
from breakeven_service.http.idempotency import check_key

MAX_CONTROL_BYTES = MEGABYTE


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise InvalidInput("invalid_json", f"The key {quote(key)} stands twice in one object. Keep one.")


class _ParsedRequest(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._content = body
        try:
            self._value = pydantic_core.from_json(body.removeprefix(b"\xef\xbb\xbf")) if body else None
        except ValueError as error:
            raise InvalidInput("invalid_json", f"The body is not JSON: {error}. Send one JSON object.") from None
        json.loads(body or b"{}", object_pairs_hook=_refuse_repeats)

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._value


class ControlRoute(APIRoute):
    """A route whose body, if it declares one, is JSON of a bounded size, whatever its Content-Type says."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if self.body_field is not None:
                body = await read_body(request.scope, request.receive, MAX_CONTROL_BYTES)
                request = _ParsedRequest(request, body)
                check_body_reach(request.scope["caller"], await request.json())
                await check_key(request, body)
            return await handler(request)

        return handle

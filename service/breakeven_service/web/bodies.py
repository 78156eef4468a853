"""Request bodies: their size limit, and the rules that all control bodies share."""

import json
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import pydantic_core
from fastapi.routing import APIRoute
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope

from breakeven.errors import InvalidInput, TooLarge, shown, suggestion
from breakeven_service.settings import MEGABYTE

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
MAX_CONTROL_BYTES = MEGABYTE


def _check_not_tiny(share: float) -> float:
    if share < 1e-15:
        raise ValueError("It should be at least 1e-15")
    return share


Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Share = Annotated[Number, Field(gt=0, lt=1), AfterValidator(_check_not_tiny)]
Ordinal = Annotated[int, Field(ge=1, lt=2**31)]
Text = Annotated[str, Field(max_length=1000)]


def _split(value: object) -> object:
    return [part for each in value for part in each.split(",") if part] if isinstance(value, list) else value


Listed = Annotated[list[str], BeforeValidator(_split)]  # in a query: repeated, or with commas


class Input(BaseModel):
    """An unknown key is refused, with the nearest valid name."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in value if isinstance(value, dict) else ():
            if key not in known:
                detail = f"{shown(key)} is not known here. {suggestion(key, known)}"
                raise pydantic_core.PydanticCustomError("unknown_key", "{detail}", {"key": key, "detail": detail})
        return value


async def read_body(scope: Scope, receive: Receive, max_bytes: int) -> bytes:
    """Refuses a body as soon as it is known to be too large."""
    parts, size = [], 0
    for name, value in scope["headers"]:
        if name == b"content-length" and int(value) > max_bytes:
            raise _too_large(max_bytes)
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        parts.append(message.get("body", b""))
        size += len(parts[-1])
        if size > max_bytes:
            raise _too_large(max_bytes)
        if not message.get("more_body"):
            return b"".join(parts)


def _too_large(max_bytes: int) -> TooLarge:
    return TooLarge(
        "body_too_large", f"The body is over this route's limit of {max_bytes // MEGABYTE:,} MB. Send less."
    )


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise InvalidInput("invalid_json", f"The key {shown(key)} stands twice in one object. Keep one.")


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
            body = await read_body(request.scope, request.receive, MAX_CONTROL_BYTES)
            return await handler(_ParsedRequest(request, body))

        return handler if self.body_field is None else handle

"""Sends the answer to a request that was scored."""

from collections.abc import Sequence

from starlette.types import Scope, Send

from breakeven_service.http.admission import SLOT_KEY, release_permit

Header = tuple[bytes, bytes]  # the name and the value, as ASGI has them

# Under this key of `scope["state"]`, our own server offers a function that writes a whole response at once.
WRITE_RESPONSE_KEY = "write_response"

_STALE_HEADER = (b"breakeven-stale", b"true")
_CHUNK_BYTES = 2**20


async def send_response(scope: Scope, send: Send, body: bytes, *, media_type: bytes, headers: Sequence[Header]) -> None:
    """Sends a 200 with these `headers`, and those that every scored request gets. No header is checked."""
    all_headers = [
        (b"content-type", media_type),
        (b"content-length", b"%d" % len(body)),
        *headers,
        (b"x-request-id", scope["request_id"]),
    ]
    if scope["snapshot"].stale:
        all_headers.append(_STALE_HEADER)

    is_large = SLOT_KEY in scope
    if not is_large:
        write_response = scope["state"].get(WRITE_RESPONSE_KEY)
        if write_response is not None and write_response(scope, all_headers, body):
            return
    await send({"type": "http.response.start", "status": 200, "headers": all_headers})
    if is_large:
        release_permit(scope)
        await _send_in_chunks(send, body)
    else:
        await send({"type": "http.response.body", "body": body})


async def _send_in_chunks(send: Send, body: bytes) -> None:
    """Sends a body no faster than it is read, so that the request keeps its slot for as long as it takes up memory."""
    start = 0
    while len(body) - start > _CHUNK_BYTES:
        await send({"type": "http.response.body", "body": body[start : start + _CHUNK_BYTES], "more_body": True})
        start += _CHUNK_BYTES
    await send({"type": "http.response.body", "body": body[start:]})

"""Request bodies: their size limit, and the rules that all control bodies share."""

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from breakeven.errors import TooLarge
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.http.admission import LARGE_BYTES, AdmissionLimiter, AdmissionSlot


async def read_body(scope: Scope, receive: Receive, max_bytes: int, room: AdmissionLimiter | None = None) -> bytes:
    """Refuses a body as soon as it is known to be too large. A large one has a `place` in `room` when it is read."""
    parts, size, declared = [], 0, 0
    for name, value in scope["headers"]:
        if name == b"content-length" and (declared := int(value)) > max_bytes:
            raise too_large(max_bytes)
    while True:
        if room is not None and (declared > LARGE_BYTES or size > LARGE_BYTES):
            scope["place"] = scope.get("place") or AdmissionSlot(room, declared)
            scope["place"].grow_to(size)
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        parts.append(message.get("body", b""))
        size += len(parts[-1])
        if size > max_bytes:
            raise too_large(max_bytes)
        if not message.get("more_body"):
            break
    if room is not None and size > LARGE_BYTES:
        await admit(scope, room, size)
    return b"".join(parts)


async def admit(scope: Scope, room: AdmissionLimiter, size: int) -> None:
    """Until it is the request's turn. The gate gives the place up."""
    place = scope["place"] = scope.get("place") or AdmissionSlot(room, 0)
    if not place.is_in:
        place.grow_to(size)
        await place.wait_for_turn()


def too_large(max_bytes: int) -> TooLarge:
    return TooLarge(
        "body_too_large", f"The body is over this route's limit of {max_bytes // MEGABYTE:,} MB. Send less."
    )

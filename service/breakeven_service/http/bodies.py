"""Reads request bodies, within a size limit and under admission control."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from breakeven.errors import TooLarge
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.http.admission import LARGE_BYTES, AdmissionLimiter, take_slot

_JOINED_ON_LOOP_BYTES = 8 * MEGABYTE


async def read_body(scope: Scope, receive: Receive, max_bytes: int, limiter: AdmissionLimiter | None = None) -> bytes:
    """Reads the whole body, and refuses it as soon as it is known to be over `max_bytes`.

    With a `limiter`, a request with a large body has a slot and a permit by the time that this returns.
    """
    declared_bytes = 0
    for name, value in scope["headers"]:
        if name == b"content-length":
            declared_bytes = int(value)
            if declared_bytes > max_bytes:
                raise body_too_large(max_bytes)

    chunks = []
    received_bytes = 0
    while True:
        if limiter is not None and (declared_bytes > LARGE_BYTES or received_bytes > LARGE_BYTES):
            take_slot(scope, limiter, declared_bytes).grow_to(received_bytes)
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk = message.get("body", b"")
        chunks.append(chunk)
        received_bytes += len(chunk)
        if received_bytes > max_bytes:
            raise body_too_large(max_bytes)
        if not message.get("more_body"):
            break

    if limiter is not None and received_bytes > LARGE_BYTES:
        await admit(scope, limiter, received_bytes)
        if received_bytes > _JOINED_ON_LOOP_BYTES:
            return await asyncio.to_thread(b"".join, chunks)  # which lets go of the GIL while it copies
    return b"".join(chunks)


async def admit(scope: Scope, limiter: AdmissionLimiter, body_bytes: int) -> None:
    """Waits until a request whose body has arrived has a slot and a permit. A second call does nothing."""
    slot = take_slot(scope, limiter)
    if not slot.is_admitted:
        slot.grow_to(body_bytes)
        await slot.acquire_permit()


def body_too_large(max_bytes: int) -> TooLarge:
    """The error for a body over its route's limit."""
    megabytes = max_bytes // MEGABYTE
    return TooLarge(
        "body_too_large",
        f"The body is over this route's limit of {megabytes:,} MB.",
        remedy="Send less.",
        parts={"limit_mb": megabytes},
    )

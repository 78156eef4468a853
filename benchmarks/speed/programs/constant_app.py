"""An ASGI app that does no work: what is left of its latency belongs to uvicorn and the machine."""

from collections.abc import Callable


async def app(scope: dict, receive: Callable, send: Callable) -> None:
    await receive()
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
    await send({"type": "http.response.body", "body": b"[]"})

"""uvicorn's HTTP protocol, but with a score's head and body sent in one write.

A write is a system call and a wake-up of the client, which together take longer than scoring a record.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REVISION_HEADER = b"breakeven-revision"

_IN_A_SCORES_HEAD = b"\r\n" + REVISION_HEADER + b":"


class _Joining:
    """A transport that holds a score's head back until its body, which always follows at once."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            head, self._head = self._head, b""
            self._transport.writelines((head, data))
        elif data.startswith(b"HTTP/1.1 200 ") and _IN_A_SCORES_HEAD in data:
            self._head = data
        else:
            self._transport.write(data)


class Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Joining(transport))

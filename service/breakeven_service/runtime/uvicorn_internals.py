"""The one module that uses private parts of uvicorn. Check it whenever uvicorn's version changes."""

import asyncio
from enum import Enum, auto
from typing import Self, cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from breakeven_service.features.scoring.responses import WRITE_RESPONSE_KEY, Header


class WaitingFor(Enum):
    """What has to happen next on a connection."""

    NEXT_REQUEST = auto()  # the connection is idle
    HEAD = auto()  # the caller has begun a request, and not finished its headers
    BODY = auto()  # the caller has not sent all of the body
    UNWANTED_BODY = auto()  # the request was refused; its body is thrown away, so that the caller gets to read why
    SERVER = auto()  # we are at work on a request
    READER = auto()  # the caller has not read all that we wrote


class _LoopWithoutTimers:
    """Stands in for the event loop, so that uvicorn does not set and cancel a keep-alive timer for every request."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.create_task = loop.create_task

    def call_later(self, *_: object) -> None:
        return None


class UvicornConnection(HttpToolsProtocol):
    """uvicorn's HTTP/1.1 protocol, with its state in our terms, and a way to answer in one write.

    It never closes an idle connection: a subclass must. A subclass uses only what is defined here, and the asyncio
    `transport`. Methods that run for every request name the base class, because `super()` takes longer.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.event_loop = self.loop
        self.loop = cast(asyncio.AbstractEventLoop, _LoopWithoutTimers(self.event_loop))
        self.app_state = self.app_state | {WRITE_RESPONSE_KEY: self.write_response}  # copied to each scope["state"]

        self.open_connections = cast(set[Self], self.connections)  # all of this worker's
        self.pipelined_requests = self.pipeline  # those that wait for an earlier one to be answered
        self.keep_alive_seconds = self.timeout_keep_alive
        self.requests_received = 0
        self.bytes_outside_body = 0  # a subclass adds to it, and a piece of a body or a request's end resets it

        self._last_received_scope: object = None
        self._default_headers: list[Header] | None = None
        self._response_prefix = b""

    def connection_lost(self, exc: Exception | None) -> None:
        self.app_state = {}  # it holds a bound method, and so a reference cycle
        super().connection_lost(exc)

    def on_body(self, body: bytes) -> None:
        self.bytes_outside_body = 0
        HttpToolsProtocol.on_body(self, body)

    def on_message_complete(self) -> None:
        self.bytes_outside_body = 0
        self.requests_received += 1
        self._last_received_scope = self.scope
        HttpToolsProtocol.on_message_complete(self)

    def send_400_response(self, msg: str) -> None:
        self.on_invalid_http()

    def on_invalid_http(self) -> None:
        """Answers a request that cannot be parsed, and closes the connection."""
        raise NotImplementedError

    def waiting_for(self) -> WaitingFor:
        """What the connection waits for at this moment."""
        if self.transport.get_write_buffer_size():
            return WaitingFor.READER
        cycle = self.cycle  # uvicorn's state of the last request whose headers have all arrived
        if self.scope is self._last_received_scope or self.flow.read_paused:
            if cycle is None or cycle.response_complete:
                return WaitingFor.NEXT_REQUEST
            return WaitingFor.SERVER
        if cycle is None or cycle.scope is not self.scope:
            return WaitingFor.HEAD
        if cycle.response_complete:
            return WaitingFor.UNWANTED_BODY
        if cycle.waiting_for_100_continue:
            return WaitingFor.SERVER
        return WaitingFor.BODY

    def response_bytes_to_come(self) -> int | None:
        """How much of its response's body the app has yet to hand over. None before the first request."""
        if self.cycle is None:
            return None
        return self.cycle.expected_content_length

    def write_response(self, scope: object, headers: list[Header], body: bytes) -> bool:
        """Writes a whole 200 response at once. Returns False, with nothing written, if it must go through ASGI.

        ASGI checks each header and writes twice, which together take longer than scoring a record. Here nothing is
        checked, so `headers` must be known to be well formed, and must include the content length.
        """
        cycle = self.cycle
        if cycle.scope is not scope or not cycle.keep_alive or self.flow.write_paused or self.transport.is_closing():
            return False
        if cycle.default_headers is not self._default_headers:  # uvicorn replaces them when the date changes
            self._default_headers = cycle.default_headers
            self._response_prefix = STATUS_LINE[200] + _encode_headers(cycle.default_headers)
        cycle.response_started = True
        cycle.response_complete = True
        header_lines = b"\r\n".join(map(b": ".join, headers))
        self.transport.write(b"".join((self._response_prefix, header_lines, b"\r\n\r\n", body)))
        cycle.on_response()
        return True

    def close_with_response(self, status: int, headers: list[Header], body: bytes) -> None:
        """Closes the connection. The request that is arriving gets this response, unless its own has begun."""
        cycle = self.cycle
        has_response = cycle is not None and cycle.scope is self.scope and cycle.response_started
        if not has_response:
            self.transport.write(STATUS_LINE[status] + _encode_headers(headers) + b"\r\n" + body)
        self.transport.close()


def _encode_headers(headers: list[Header]) -> bytes:
    return b"".join(b"%b: %b\r\n" % header for header in headers)

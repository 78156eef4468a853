"""uvicorn's HTTP protocol, with limits on slow and idle connections, and a quick way to answer a score."""

import asyncio
from typing import cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from breakeven_service.http.problems import plain_problem

MAX_HEAD_BYTES = 2**16
MAX_CONNECTIONS = 4000
MAX_PIPELINED = 1000

_PROGRESS_BYTES = 2**14
_LOOKS = 5  # in one time limit


class _WithoutTimers:
    """uvicorn sets and cancels a timer for each request. `Protocol` looks at each connection now and then instead."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.create_task = loop.create_task

    def call_later(self, *_: object) -> None:
        return None


class Protocol(HttpToolsProtocol):
    send_timeout_seconds = 30.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {"answer_at_once": self.answer_at_once}  # which each scope gets a copy of
        self._defaults, self._opening = cast(object, None), b""
        self._real_loop, self.loop = self.loop, cast(asyncio.AbstractEventLoop, _WithoutTimers(self.loop))
        self._received = self._not_body = self._messages = 0
        self._whole: object = None  # the scope of the last request that has all arrived
        self._state: tuple[object, ...] = ()
        self._same_looks = 0
        self._look()
        if len(self.connections) > MAX_CONNECTIONS:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self.app_state = {}  # or the protocol would hold itself
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        self._not_body += len(data)
        HttpToolsProtocol.data_received(self, data)
        if self._not_body > MAX_HEAD_BYTES:
            self._refuse(431, "head_too_large", f"The URL and headers are over {MAX_HEAD_BYTES:,} bytes. Send less.")
        elif len(self.pipeline) > MAX_PIPELINED:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        self._not_body = 0
        HttpToolsProtocol.on_body(self, body)

    def on_message_complete(self) -> None:
        self._not_body, self._whole, self._messages = 0, self.scope, self._messages + 1
        HttpToolsProtocol.on_message_complete(self)

    def answer_at_once(self, scope: object, head: bytes, body: bytes) -> bool:
        """A 200 in one write, with headers that need no checking. False if the answer has to go ASGI's way.

        That way checks each header and writes twice, which together take longer than scoring a record.
        """
        cycle = self.cycle
        if cycle.scope is not scope or not cycle.keep_alive or self.flow.write_paused or self.transport.is_closing():
            return False
        if (defaults := cycle.default_headers) is not self._defaults:  # they change with the date
            lines = (b"%b: %b\r\n" % field for field in defaults)
            self._defaults, self._opening = defaults, b"".join([STATUS_LINE[200], *lines])
        cycle.response_started = cycle.response_complete = True
        self.transport.write(b"%b%b\r\n%b" % (self._opening, head, body))
        cycle.on_response()
        return True

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "invalid_http", "The request is not HTTP/1.1. Use http:// here, and encode the URL.")

    def _look(self) -> None:
        """Ends a connection whose caller has left it as it was for too long."""
        self._timer = self._real_loop.call_later(self.send_timeout_seconds / _LOOKS, self._look)
        state = (self._messages, *self._waiting_for())
        # Looks are counted, and not seconds, so that a pause of our own is not held against the caller.
        self._state, self._same_looks = state, self._same_looks + 1 if state == self._state else 0
        waited, what = self.send_timeout_seconds * (self._same_looks / _LOOKS), state[1]
        if what == "request" and waited >= self.timeout_keep_alive:
            self.transport.close()
        elif what == "reader" and waited >= self.send_timeout_seconds:
            self.transport.abort()
        elif what in ("head", "body") and waited >= self.send_timeout_seconds:
            detail = (
                f"Send the headers, and then each {_PROGRESS_BYTES:,} bytes, within {self.send_timeout_seconds:g} s."
            )
            self._refuse(408, "request_timeout", f"The request came too slowly. {detail}")

    def _make_room(self) -> None:
        """The connection that has longest done nothing goes, or else idle ones could keep every caller out."""
        others = cast(set[Protocol], self.connections)
        idlest = max((each for each in others if each._state[1] != "us"), key=lambda each: each._same_looks)
        if idlest._same_looks and idlest._state == (idlest._messages, *idlest._waiting_for()):
            idlest.transport.abort()
        else:
            self._refuse(429, "too_many_connections", f"A worker holds {MAX_CONNECTIONS:,} connections. Use fewer.")

    def _waiting_for(self) -> tuple[object, ...]:
        cycle = self.cycle
        if unsent := self.transport.get_write_buffer_size():
            return "reader", unsent // _PROGRESS_BYTES, cycle and cycle.expected_content_length
        if self.scope is self._whole or self.flow.read_paused:
            return ("request" if cycle is None or cycle.response_complete else "us",)
        if cycle is None or cycle.scope is not self.scope:
            return ("head",)
        if cycle.response_complete:  # refused, and the rest is thrown away so that the caller gets to read why
            return ("body",)
        return ("us",) if cycle.waiting_for_100_continue else ("body", self._received // _PROGRESS_BYTES)

    def _refuse(self, status: int, code: str, detail: str) -> None:
        if self.transport.is_closing():
            return
        if self.cycle is None or self.cycle.scope is not self.scope or not self.cycle.response_started:
            body = plain_problem(status, code, detail).model_dump_json().encode()
            head = b"content-type: application/problem+json\r\ncontent-length: %d\r\nconnection: close\r\n" % len(body)
            self.transport.write(STATUS_LINE[status] + head + b"retry-after: 1\r\n" * (status == 429) + b"\r\n" + body)
        self.transport.close()

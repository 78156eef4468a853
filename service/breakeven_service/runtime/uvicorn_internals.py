"""The one module that uses private parts of uvicorn. Check it whenever uvicorn's version changes."""

import asyncio
from enum import Enum, auto
from functools import cache, cached_property
from typing import Any, Self, cast
from urllib.parse import unquote

import httptools
from uvicorn._types import ASGI3Application, ASGIReceiveEvent, ASGISendEvent
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle
from uvicorn.server import ServerState

from breakeven_service.features.scoring.responses import WRITE_RESPONSE_KEY, Header
from breakeven_service.runtime.rounds import RoundRunner


class WaitingFor(Enum):
    """What has to happen next on a connection."""

    NEXT_REQUEST = auto()  # the connection is idle
    HEAD = auto()  # the caller has begun a request, and not finished its headers
    BODY = auto()  # the caller has not sent all of the body
    UNWANTED_BODY = auto()  # the request was refused; its body is thrown away, so that the caller gets to read why
    SERVER = auto()  # we are at work on a request
    READER = auto()  # the caller has not read all that we wrote


class _Cycle(RequestResponseCycle):
    """uvicorn's state of one request and its response. It makes an event only for a request that needs one."""

    access_log = False
    closes_after_body = False  # whether it has been answered, and the connection lasts only until the body has ended

    def __init__(self, connection: "UvicornConnection", keep_alive: bool) -> None:
        self.scope = connection.scope
        self.transport = connection.transport
        self.flow = connection.flow
        self.logger = connection.logger
        self.default_headers = connection.server_state.default_headers
        self.on_response = connection.on_response_complete
        self.keep_alive = keep_alive
        self.waiting_for_100_continue = connection.expect_100_continue
        self.disconnected = False
        self.body = bytearray()
        self.more_body = True
        self.has_received = False  # whether the app has asked for any of the body
        self.response_started = False
        self.response_complete = False
        self.chunked_encoding = None
        self.expected_content_length = 0

    @cached_property
    def message_event(self) -> asyncio.Event:  # type: ignore[override]
        return asyncio.Event()

    async def receive(self) -> ASGIReceiveEvent:
        if not self.has_received:
            self.has_received = True
            if not (self.more_body or self.disconnected or self.flow.read_paused):  # all is here already
                self.waiting_for_100_continue = False
                body = bytes(self.body)
                self.body.clear()
                return {"type": "http.request", "body": body, "more_body": False}
            if self.body or not self.more_body:
                self.message_event.set()
        return await super().receive()

    async def send(self, message: ASGISendEvent) -> None:
        if self.more_body:
            await self._send_before_body_has_ended(message)
        else:
            await super().send(message)

    async def _send_before_body_has_ended(self, message: ASGISendEvent) -> None:
        """Sends an early refusal. If that ends the connection, only our half is closed at first (RFC 9112, 9.6).

        A socket that is closed while data arrives is reset, and a proxy then answers 502 in place of the refusal.
        """
        if self.waiting_for_100_continue:
            self.keep_alive = False  # the body may never come, and the next request would be taken for it
        is_last_message = message["type"] == "http.response.body" and not message.get("more_body")
        if self.keep_alive or not is_last_message:
            await super().send(message)
            return
        self.keep_alive = True  # or uvicorn would close both halves
        await super().send(message)
        if self.more_body and not self.transport.is_closing():
            self.closes_after_body = True
            self.transport.write_eof()
        else:
            self.transport.close()


class UvicornConnection(HttpToolsProtocol):
    """uvicorn's HTTP/1.1 protocol, with its state in our terms, less work for each request, and no upgrades.

    A request gets a task only if it has to wait: see `rounds`.
    It never closes an idle connection: a subclass must. A subclass uses only what is defined here, and the asyncio
    `transport`. Of uvicorn's options, those that `runtime.server` leaves unset have no effect.
    """

    cycle: _Cycle  # of the last request whose headers have all arrived

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.open_connections = cast(set[Self], self.connections)  # all of this worker's
        self.pipelined_requests = self.pipeline  # those that wait for an earlier one to be answered
        self.keep_alive_seconds = self.timeout_keep_alive
        self.requests_received = 0
        self.bytes_outside_body = 0  # a subclass adds to it, and a piece of a body or a request's end resets it

        # What each request's scope starts as. It has the path and the query of `_last_url`.
        self._scope_template: dict[str, Any] = {
            "type": "http",
            "asgi": {"version": self.asgi_version, "spec_version": "2.3"},
            "server": self.server,
            "client": self.client,
            "scheme": self.scheme,
            "root_path": "",
        }
        self._last_url = b""
        self._is_in_head = False
        self._is_in_body = False
        self._runner = _runner_of(self.server_state)
        self._running_cycle: RequestResponseCycle | None = None
        self._default_headers: list[Header] | None = None
        self._response_prefix = b""

    def connection_lost(self, exc: Exception | None) -> None:
        running = self._running_cycle
        if running is not None:  # uvicorn tells only the last request, which may be pipelined behind this one
            running.disconnected = True
            running.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        try:
            try:
                self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                self._decline_upgrades(memoryview(data)[upgrade.args[0] :])
        except httptools.HttpParserError:
            self.logger.warning("Invalid HTTP request received.")
            self.on_invalid_http()

    def _decline_upgrades(self, unparsed: memoryview) -> None:
        """Goes on in HTTP/1.1 after a head that offers another protocol, as RFC 9110 (7.8) lets a server do.

        httptools takes all that follows such a head for the other protocol's, the body too. So a new parser is given
        the same head without its `Upgrade`, and then the `unparsed` rest, which may hold more such requests.
        """
        while True:
            headers = [(name, value) for name, value in self.headers if name != b"upgrade"]
            method = self.parser.get_method()
            if method == b"CONNECT":  # it asks for a tunnel, whatever its headers are
                raise httptools.HttpParserInvalidMethodError
            request_line = b"%b %b HTTP/%b\r\n" % (method, self.url, self.parser.get_http_version().encode())
            self.parser = httptools.HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn sets up its own
            self.parser.feed_data(request_line + _encode_headers(headers) + b"\r\n")
            try:
                self.parser.feed_data(unparsed)
                return
            except httptools.HttpParserUpgrade as upgrade:
                unparsed = unparsed[upgrade.args[0] :]

    def on_message_begin(self) -> None:
        self.url = b""
        self.headers = []
        self.expect_100_continue = False
        self._is_in_head = True

    def on_headers_complete(self) -> None:
        parser = self.parser
        if parser.should_upgrade():
            return  # this head is about to be parsed again
        if self.url != self._last_url:
            self._scope_template |= _parse_url(self.url)
            self._last_url = self.url
        http_version = parser.get_http_version()
        scope = self._scope_template.copy()
        scope["http_version"] = http_version
        scope["method"] = parser.get_method().decode()
        scope["headers"] = self.headers
        scope["state"] = {WRITE_RESPONSE_KEY: self.write_response}
        self.scope = scope  # type: ignore[assignment]
        self.headers = []  # a chunked body's trailers go here, and are not taken for headers
        self._is_in_head = False
        self._is_in_body = True

        previous = self.cycle
        self.cycle = _Cycle(self, http_version != "1.0" and parser.should_keep_alive())
        if previous is None or previous.response_complete:
            self._running_cycle = self.cycle
            self._runner.start(self.cycle.run_asgi(self.app))
        else:
            self.flow.pause_reading()
            self.pipeline.appendleft((self.cycle, self.app))

    def on_body(self, body: bytes) -> None:
        self.bytes_outside_body = 0
        cycle = self.cycle
        if cycle.response_complete:
            return
        cycle.body += body
        if len(cycle.body) > HIGH_WATER_LIMIT:
            self.flow.pause_reading()
        if cycle.has_received:
            cycle.message_event.set()

    def on_message_complete(self) -> None:
        if self._is_in_head:
            return  # httptools ends a request that offers an upgrade at its head
        self._is_in_body = False
        self.bytes_outside_body = 0
        self.requests_received += 1
        cycle = self.cycle
        cycle.more_body = False
        if cycle.has_received:
            cycle.message_event.set()
        if cycle.closes_after_body:
            self.transport.close()

    def on_response_complete(self) -> None:
        """Goes on to the next request. Unlike uvicorn's own, it sets no timer for an idle connection."""
        self._running_cycle = None
        if self.flow.read_paused and not self.transport.is_closing():
            self.flow.resume_reading()
        if self.pipeline and not self.transport.is_closing():
            self._start_asgi_task(*self.pipeline.pop())

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: ASGI3Application) -> None:
        """Starts a pipelined request. It gets a task, so that other connections have their turns in between."""
        self._running_cycle = cycle
        super()._start_asgi_task(cycle, app)

    def on_invalid_http(self) -> None:
        """Answers a request that cannot be parsed, and closes the connection."""
        raise NotImplementedError

    def waiting_for(self) -> WaitingFor:
        """What the connection waits for at this moment."""
        if self.transport.get_write_buffer_size():
            return WaitingFor.READER
        cycle = self.cycle
        is_receiving = self._is_in_head or self._is_in_body
        if not is_receiving or self.flow.read_paused:
            if cycle is None or cycle.response_complete:
                return WaitingFor.NEXT_REQUEST
            return WaitingFor.SERVER
        if self._is_in_head:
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
        has_response = self._is_in_body and self.cycle.response_started
        if not has_response:
            self.transport.write(STATUS_LINE[status] + _encode_headers(headers) + b"\r\n" + body)
        self.transport.close()


@cache
def _runner_of(server: ServerState) -> RoundRunner:
    """The runner that a server's connections share. The server waits for its tasks when it stops."""
    return RoundRunner(server.tasks)


def _parse_url(url: bytes) -> dict[str, Any]:
    """The keys of an ASGI scope that a request's URL gives."""
    parsed = httptools.parse_url(url)
    return {"path": unquote(parsed.path.decode("ascii")), "raw_path": parsed.path, "query_string": parsed.query or b""}


def _encode_headers(headers: list[Header]) -> bytes:
    return b"".join(b"%b: %b\r\n" % header for header in headers)

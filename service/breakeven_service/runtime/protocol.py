"""Limits on connections: slow senders, slow readers, idle connections, and too many of them.

No request sets a timer. Instead each connection is checked at intervals, and ended once its caller has left it
unchanged for too long.
"""

import asyncio
from typing import NamedTuple

from breakeven_service.http.problems import plain_problem
from breakeven_service.runtime.uvicorn_internals import UvicornConnection, WaitingFor

MAX_HEAD_BYTES = 2**16
MAX_CONNECTIONS = 4000
MAX_PIPELINED = 1000

_PROGRESS_BYTES = 2**14  # less than this does not count as progress, or a trickle could hold a connection for ever
_CHECKS_PER_TIMEOUT = 5

_SENDING = (WaitingFor.HEAD, WaitingFor.BODY, WaitingFor.UNWANTED_BODY)


class _Observation(NamedTuple):
    """A connection's state at one check. If two are equal, it made no progress between them."""

    waiting_for: WaitingFor
    requests_received: int
    received_blocks: int = 0  # of `_PROGRESS_BYTES` each, while a body is awaited
    unsent_blocks: int = 0  # likewise, while the reader is awaited
    response_bytes_to_come: int | None = None  # while the reader is awaited


class Protocol(UvicornConnection):
    """The HTTP protocol that the server runs, with one instance for each connection."""

    send_timeout_seconds = 30.0  # set from the settings when a worker starts

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._received_bytes = 0
        self._last_observation = self._observe()
        self._checks_without_progress = 0
        self._schedule_check()
        if len(self.open_connections) > MAX_CONNECTIONS:
            self._evict_idlest_or_refuse()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        size = len(data)
        self._received_bytes += size
        self.bytes_outside_body += size
        UvicornConnection.data_received(self, data)
        if self.bytes_outside_body > MAX_HEAD_BYTES:
            self._refuse(431, "head_too_large", f"The URL and headers are over {MAX_HEAD_BYTES:,} bytes. Send less.")
        elif len(self.pipelined_requests) > MAX_PIPELINED:
            self.transport.abort()

    def on_invalid_http(self) -> None:
        self._refuse(400, "invalid_http", "The request is not HTTP/1.1. Use http:// here, and encode the URL.")

    def _observe(self) -> _Observation:
        waiting_for = self.waiting_for()
        if waiting_for is WaitingFor.BODY:
            received_blocks = self._received_bytes // _PROGRESS_BYTES
            return _Observation(waiting_for, self.requests_received, received_blocks=received_blocks)
        if waiting_for is WaitingFor.READER:
            return _Observation(
                waiting_for,
                self.requests_received,
                unsent_blocks=self.transport.get_write_buffer_size() // _PROGRESS_BYTES,
                response_bytes_to_come=self.response_bytes_to_come(),
            )
        return _Observation(waiting_for, self.requests_received)

    def _schedule_check(self) -> None:
        interval_seconds = self.send_timeout_seconds / _CHECKS_PER_TIMEOUT
        self._timer = asyncio.get_running_loop().call_later(interval_seconds, self._check_progress)

    def _check_progress(self) -> None:
        """Ends the connection if its caller has kept it waiting for too long."""
        self._schedule_check()
        observation = self._observe()
        if observation == self._last_observation:
            self._checks_without_progress += 1
        else:
            self._checks_without_progress = 0
        self._last_observation = observation

        # Checks are counted, and no clock is read, so that a pause of our own is not held against the caller.
        waited_seconds = self.send_timeout_seconds * (self._checks_without_progress / _CHECKS_PER_TIMEOUT)
        has_timed_out = waited_seconds >= self.send_timeout_seconds
        waiting_for = observation.waiting_for
        if waiting_for is WaitingFor.NEXT_REQUEST and waited_seconds >= self.keep_alive_seconds:
            self.transport.close()
        elif waiting_for is WaitingFor.READER and has_timed_out:
            self.transport.abort()
        elif waiting_for in _SENDING and has_timed_out:
            remedy = (
                f"Send the headers, and then each {_PROGRESS_BYTES:,} bytes, within {self.send_timeout_seconds:g} s."
            )
            self._refuse(408, "request_timeout", f"The request came too slowly. {remedy}")

    def _evict_idlest_or_refuse(self) -> None:
        """Drops the connection that has longest made no progress, or this one if all the others are busy.

        If new connections were simply refused, idle ones could keep every caller out.
        """
        waiting_for_callers = [
            connection
            for connection in self.open_connections
            if connection._last_observation.waiting_for is not WaitingFor.SERVER
        ]
        idlest = max(waiting_for_callers, key=lambda connection: connection._checks_without_progress)
        if idlest._checks_without_progress > 0 and idlest._observe() == idlest._last_observation:
            idlest.transport.abort()
        else:
            self._refuse(429, "too_many_connections", f"A worker holds {MAX_CONNECTIONS:,} connections. Use fewer.")

    def _refuse(self, status: int, code: str, detail: str) -> None:
        """Answers with a problem, and closes the connection."""
        if self.transport.is_closing():
            return
        body = plain_problem(status, code, detail).model_dump_json().encode()
        headers = [
            (b"content-type", b"application/problem+json"),
            (b"content-length", b"%d" % len(body)),
            (b"connection", b"close"),
        ]
        if status == 429:
            headers.append((b"retry-after", b"1"))
        self.close_with_response(status, headers, body)

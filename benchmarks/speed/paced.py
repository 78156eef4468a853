"""Open-loop load: requests fall due on a fixed schedule, whatever the server does.

wrk sends a request only when the last one is answered, so it can neither hold half load nor see
the queue behind a stall. Here a request's latency runs from the moment it was due.
"""

import gc
import os
import re
import select
import socket
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from benchmarks.speed.load import Load
from benchmarks.speed.processes import CLIENT_CORE, HOST, BenchmarkError

CONNECTIONS = 64
# Large bodies move in pieces, so that copying them does not hold up the schedule.
PIECE_BYTES = 64 * 1024
_CONTENT_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class _Connection:
    """A non-blocking connection with at most one request in flight."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((HOST, port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.due = 0.0
        self._unsent = memoryview(b"")
        self._unread = 0

    def start(self, request: bytes, due: float) -> None:
        self.due = due
        self._unsent = memoryview(request)
        self.write()

    def write(self) -> None:
        if self._unsent:
            with suppress(BlockingIOError):
                self._unsent = self._unsent[self.socket.send(self._unsent[:PIECE_BYTES]) :]

    def read(self) -> bool:
        """Take in what has arrived, and say whether that completes the answer."""
        piece = self.socket.recv(PIECE_BYTES)
        if not piece:
            raise BenchmarkError("The server closed a connection under paced load.")
        if not self._unread:
            head, end, piece = piece.partition(b"\r\n\r\n")
            length = _CONTENT_LENGTH.search(head)
            if not (head.startswith(b"HTTP/1.1 200") and end and length):
                raise BenchmarkError(f"Under paced load, expected a 200 with a length: {head[:300]!r}")
            self._unread = int(length[1])
        self._unread -= len(piece)
        return not self._unread


def latencies_ms(load: Load, *, per_second: float, seconds: float, beside: Load | None = None) -> np.ndarray:
    """Send evenly spaced requests, while one more connection sends `beside` back to back."""
    requests = load.requests
    total = int(per_second * seconds)
    latencies: list[float] = []
    with _undisturbed(), select.epoll() as poll, ExitStack() as stack:
        pool = [_Connection(load.endpoint.server.port) for _ in range(CONNECTIONS + 1)]
        for connection in pool:
            poll.register(stack.enter_context(connection.socket), select.EPOLLIN)
        by_descriptor = {connection.socket.fileno(): connection for connection in pool}
        bulk = pool[0]
        idle = deque(pool[1:])
        sent = 0
        time.sleep(0.1)  # Lets the server accept the connections.
        if beside:
            bulk.start(beside.requests[0], 0.0)
        started = time.perf_counter()
        while len(latencies) < total:
            now = time.perf_counter()
            due = started + sent / per_second
            if now > started + seconds + 60:
                raise BenchmarkError(f"{load}: still unanswered a minute after the last request was due")
            if sent < total and idle and now >= due:
                idle.popleft().start(requests[sent % len(requests)], due)
                sent += 1
            bulk.write()
            for descriptor, _ in poll.poll(0):
                connection = by_descriptor[descriptor]
                if not connection.read():
                    continue
                if beside and connection is bulk:
                    bulk.start(beside.requests[0], 0.0)
                else:
                    latencies.append(time.perf_counter() - connection.due)
                    idle.append(connection)
    return 1e3 * np.array(latencies)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Stay off the server's core, and keep our own garbage collection out of its figures."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {CLIENT_CORE})
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        os.sched_setaffinity(0, cores)

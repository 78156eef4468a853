"""How much large work a worker takes on at once. Past that it refuses, and so its memory does not grow with load."""

import asyncio

from breakeven.errors import Overloaded
from breakeven_service.core.settings import MEGABYTE

LARGE_BYTES = 2**16


class AdmissionLimiter:
    """Only the event loop touches it. Bytes count as they arrive, so a slow sender holds no more than it has sent.

    A request is in once its body is. `turns` of those are worked on at a time, and the others wait.
    """

    def __init__(self, what: str, *, max_bytes: int, max_requests: int, turns: int) -> None:
        self._what, self._max_bytes, self._max_requests = what, max_bytes, max_requests
        self.turns = asyncio.Semaphore(turns)
        self.bytes = self.requests = 0

    def check(self, own_bytes: int, more_bytes: int) -> None:
        """A request that is alone always fits."""
        if self.requests >= self._max_requests or (
            self.bytes > own_bytes and self.bytes + more_bytes > self._max_bytes
        ):
            raise Overloaded(
                "too_many_large_requests",
                f"A worker takes {self._max_requests} {self._what} at once, of {self._max_bytes // MEGABYTE:,} MB in "
                "all, and this one is full. Nothing was done: send it again shortly.",
            )


class AdmissionSlot:
    """One request's share of a room, until `leave`."""

    __slots__ = ("_bytes", "_has_turn", "_room", "is_in")

    def __init__(self, room: AdmissionLimiter, declared_bytes: int) -> None:
        room.check(0, declared_bytes)
        self._room, self._bytes, self.is_in, self._has_turn = room, 0, False, False

    def grow_to(self, size: int) -> None:
        self._room.check(self._bytes, size - self._bytes)
        self._room.bytes += size - self._bytes
        self._bytes = size

    async def wait_for_turn(self) -> None:
        self._room.requests, self.is_in = self._room.requests + 1, True
        self._has_turn = await self._room.turns.acquire()

    def end_turn(self) -> None:
        """Before a wait that needs no processor, such as for a slow reader or a job."""
        if self._has_turn:
            self._room.turns.release()
        self._has_turn = False

    def leave(self) -> None:
        self.end_turn()
        self._room.bytes -= self._bytes
        self._room.requests -= self.is_in

"""Admission control: how much large work a worker takes on at once.

Past its limits a worker refuses more, so that its memory does not grow with the load. A large request holds a *slot*
from its first bytes until its answer has been read. It holds a *permit* only while it needs the processor.
"""

import asyncio

from starlette.types import Scope

from breakeven.errors import Overloaded
from breakeven_service.core.settings import MEGABYTE

LARGE_BYTES = 2**16  # a request with a longer body needs a slot

SLOT_KEY = "admission_slot"  # where a request's ASGI scope holds its slot


class AdmissionLimiter:
    """Limits the number and the total size of large requests. Not thread-safe: only the event loop may use it.

    Bytes count as they arrive, so a slow sender holds no more than it has sent. A request counts once its whole body
    has arrived. `permits` of those requests have a permit at a time, and the others wait for one.
    `description` names the requests in an error, in the plural.
    """

    def __init__(self, description: str, *, max_bytes: int, max_requests: int, permits: int) -> None:
        self._description = description
        self._max_bytes = max_bytes
        self._max_requests = max_requests
        self.permits = asyncio.Semaphore(permits)
        self.held_bytes = 0
        self.admitted_requests = 0

    def check_capacity(self, *, own_bytes: int, more_bytes: int) -> None:
        """Refuses a request that holds `own_bytes`, if `more_bytes` do not fit. A request alone always fits."""
        is_alone = self.held_bytes <= own_bytes
        has_bytes = is_alone or self.held_bytes + more_bytes <= self._max_bytes
        if has_bytes and self.admitted_requests < self._max_requests:
            return
        megabytes = self._max_bytes // MEGABYTE
        raise Overloaded(
            "too_many_large_requests",
            f"A worker takes {self._max_requests} {self._description} at once, of {megabytes:,} MB in all, "
            "and this one is full.",
            remedy="Nothing was done: send it again shortly.",
            parts={"limit": self._max_requests, "limit_mb": megabytes},
        )


class AdmissionSlot:
    """One request's share of a limiter, until it is released."""

    __slots__ = ("_bytes", "_has_permit", "_limiter", "is_admitted")

    def __init__(self, limiter: AdmissionLimiter, declared_bytes: int) -> None:
        limiter.check_capacity(own_bytes=0, more_bytes=declared_bytes)
        self._limiter = limiter
        self._bytes = 0
        self._has_permit = False
        self.is_admitted = False

    def grow_to(self, size_bytes: int) -> None:
        """Holds this many bytes in all, or raises `Overloaded`."""
        more_bytes = size_bytes - self._bytes
        self._limiter.check_capacity(own_bytes=self._bytes, more_bytes=more_bytes)
        self._limiter.held_bytes += more_bytes
        self._bytes = size_bytes

    async def acquire_permit(self) -> None:
        """Counts the request as admitted, and waits until it may be worked on."""
        self._limiter.admitted_requests += 1
        self.is_admitted = True
        await self._limiter.permits.acquire()
        self._has_permit = True

    def release_permit(self) -> None:
        """Gives the permit back, if the request has it."""
        if self._has_permit:
            self._limiter.permits.release()
            self._has_permit = False

    def release(self) -> None:
        """Gives back all that the request holds."""
        self.release_permit()
        self._limiter.held_bytes -= self._bytes
        if self.is_admitted:
            self._limiter.admitted_requests -= 1


def take_slot(scope: Scope, limiter: AdmissionLimiter, declared_bytes: int = 0) -> AdmissionSlot:
    """The request's slot, which is taken if it has none yet. The middleware releases it when the request ends."""
    if SLOT_KEY not in scope:
        scope[SLOT_KEY] = AdmissionSlot(limiter, declared_bytes)
    slot: AdmissionSlot = scope[SLOT_KEY]
    return slot


def release_permit(scope: Scope) -> None:
    """Lets another request be worked on. Call it before a wait that needs no processor: for a slow reader, or a job.

    The request keeps its slot. For one that has no permit, nothing happens.
    """
    if SLOT_KEY in scope:
        scope[SLOT_KEY].release_permit()

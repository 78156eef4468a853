"""Limits *reports*: requests whose work grows with what is stored, such as the monitor, evaluations and exports.

Only a few are worked on at a time, so that they leave threads and connections for everything else. The others wait on
the event loop. One whose caller hangs up leaves the queue, or is stopped.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from breakeven.errors import Overloaded
from breakeven_service.core.hang_up import HangUp, current_hang_up

REPORTS_AT_ONCE = 4  # well under the 15 connections of the routes' pool
MAX_OPEN_REPORTS = 64  # with those that wait

_INTERRUPT_SECONDS = 0.2


class ReportLimiter:
    """One worker's reports. Not thread-safe: only the event loop may use it."""

    def __init__(self) -> None:
        self._permits = asyncio.Semaphore(REPORTS_AT_ONCE)
        self._open_reports = 0

    @asynccontextmanager
    async def admit(self, receive: Receive, *, is_stoppable: bool) -> AsyncIterator[None]:
        """Waits for a permit, and holds it for the block. The request's body must have been read, if it is wanted.

        If the caller hangs up during the block, and it `is_stoppable`, its reads of the database fail.
        """
        if self._open_reports >= MAX_OPEN_REPORTS:
            raise Overloaded(
                "too_many_reports",
                f"A worker has {MAX_OPEN_REPORTS} reports open, such as the monitor, evaluations and exports.",
                remedy="Nothing was done: send it again shortly.",
                parts={"limit": MAX_OPEN_REPORTS},
            )
        self._open_reports += 1
        disconnected = asyncio.create_task(_wait_for_disconnect(receive))
        permit = asyncio.create_task(self._permits.acquire())
        try:
            await asyncio.wait([disconnected, permit], return_when=asyncio.FIRST_COMPLETED)
            if disconnected.done():
                raise ClientDisconnect
            if is_stoppable:
                async with _stopping_after(disconnected):
                    yield
            else:
                yield
        finally:
            self._open_reports -= 1
            disconnected.cancel()
            if permit.done():
                self._permits.release()
            else:
                permit.cancel()


async def _wait_for_disconnect(receive: Receive) -> None:
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            return


@asynccontextmanager
async def _stopping_after(disconnected: asyncio.Task[None]) -> AsyncIterator[None]:
    """Stops the block's reads once the caller has disconnected. The error that they end with is no failure of ours."""
    hang_up = HangUp()
    token = current_hang_up.set(hang_up)
    interrupting = asyncio.create_task(_keep_interrupting(hang_up, after=disconnected))
    try:
        yield
    except Exception:
        if hang_up.has_happened:
            raise ClientDisconnect from None
        raise
    finally:
        interrupting.cancel()
        current_hang_up.reset(token)


async def _keep_interrupting(hang_up: HangUp, *, after: asyncio.Task[None]) -> None:
    """Interrupts again and again, because a database ignores an interrupt that comes just before a statement."""
    await after
    hang_up.has_happened = True
    while True:
        with suppress(Exception):  # a database that cannot be reached ends the read by itself
            await run_in_threadpool(hang_up.interrupt)
        await asyncio.sleep(_INTERRUPT_SECONDS)

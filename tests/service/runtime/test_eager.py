"""A coroutine that is started eagerly behaves as one in a task does."""

import asyncio
from contextvars import ContextVar

from breakeven_service.runtime.eager import start_eagerly

owner = ContextVar("owner", default=None)


def test_a_coroutine_that_never_waits_needs_no_task_and_keeps_its_context_to_itself():
    steps = []

    async def work():
        owner.set("work")
        steps.append("ran")

    assert start_eagerly(work()) is None
    assert steps == ["ran"]
    assert owner.get() is None


def test_results_errors_and_cancellation_reach_a_coroutine_that_waits():
    steps = []

    async def work(failing, succeeding):
        owner.set("work")
        try:
            await failing
        except KeyError:
            steps.append("failed")
        steps.append(await succeeding)
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            steps.append(owner.get())

    async def main():
        failing = asyncio.Future()
        succeeding = asyncio.Future()
        task = start_eagerly(work(failing, succeeding))
        failing.set_exception(KeyError())
        succeeding.set_result("succeeded")
        while len(steps) < 2:
            await asyncio.sleep(0)
        task.cancel()
        await task

    asyncio.run(main())
    assert steps == ["failed", "succeeded", "work"]

"""Coroutines that run in rounds behave as they would in tasks."""

import asyncio
from contextvars import ContextVar

from breakeven_service.runtime.rounds import RoundRunner, get_a_task

owner = ContextVar("owner", default=None)


def run_together(*coroutines):
    """Runs them to their ends. Returns the errors that the loop was told of."""
    errors = []

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context["exception"]))
        tasks = set()
        runner = RoundRunner(tasks)
        for coroutine in coroutines:
            runner.start(coroutine)
        await asyncio.sleep(0)
        await asyncio.gather(*tasks)

    asyncio.run(main())
    return errors


def test_coroutines_take_each_stage_together_in_their_own_contexts_and_without_tasks():
    steps = []

    async def work(name):
        owner.set(name)
        for stage in range(2):
            steps.append((stage, owner.get(), asyncio.current_task()))
            await asyncio.sleep(0)

    assert run_together(work("a"), work("b")) == []
    assert steps == [(0, "a", None), (0, "b", None), (1, "a", None), (1, "b", None)]


def test_results_errors_and_cancellation_reach_a_coroutine_that_waits():
    steps = []

    async def work():
        owner.set("work")
        failing = asyncio.Future()
        asyncio.get_running_loop().call_soon(failing.set_exception, KeyError())
        try:
            await failing
        except KeyError:
            steps.append("failed")
        steps.append(await asyncio.to_thread(owner.get))
        try:
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        except TimeoutError:
            steps.append("cancelled")

    assert run_together(work()) == []
    assert steps == ["failed", "work", "cancelled"]


def test_a_coroutine_that_fails_or_polls_holds_up_no_other():
    tasks_seen = []

    async def fail():
        raise KeyError

    async def poll():
        while not tasks_seen:
            await asyncio.sleep(0)

    async def work():
        await get_a_task()
        tasks_seen.append(asyncio.current_task())

    [error] = run_together(fail(), poll(), work())
    assert isinstance(error, KeyError)
    assert isinstance(tasks_seen[0], asyncio.Task)

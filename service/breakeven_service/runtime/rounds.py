"""Runs the requests that arrive in one turn of the event loop together, in rounds, and without tasks.

The code that a request passes through is larger than the processor's instruction cache. So it is much quicker to take
every request through one stage, and then every request through the next, than to finish one before starting another.
A coroutine ends a stage with `asyncio.sleep(0)`. It gets a task only when it waits for anything else but a
`PeerFuture`.

Until then `asyncio.current_task()` is None. Code that needs a task, as anyio and `asyncio.timeout` do, must first
await `get_a_task`. So must code that awaits a future which other requests await too, unless it uses `asyncio.shield`.
"""

import asyncio
from collections.abc import Coroutine, Generator
from contextvars import Context, copy_context
from functools import partial
from typing import Any

from breakeven_service.core.peer_future import PeerFuture

_FINISHED = object()
_MAX_ROUNDS = 8  # after these a coroutine gets a task, so that one that polls cannot keep the loop


class RoundRunner:
    """Starts coroutines, each in a context of its own. The tasks that some come to need are in `tasks` as they run."""

    def __init__(self, tasks: set[asyncio.Task[None]]) -> None:
        self._tasks = tasks
        self._new: dict[Generator[Any, None, None], Context] = {}

    def start(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Has a coroutine run with the others of this turn."""
        self._schedule(coroutine.__await__(), copy_context())

    def _schedule(self, steps: Generator[Any, None, None], context: Context, _settled: object = None) -> None:
        if not self._new:
            asyncio.get_running_loop().call_soon(self._run_rounds)
        self._new[steps] = context

    def _run_rounds(self) -> None:
        running = self._new
        self._new = {}
        for _ in range(_MAX_ROUNDS):
            unfinished = {}
            for steps, context in running.items():
                try:
                    awaited = context.run(next, steps, _FINISHED)
                except Exception as error:
                    asyncio.get_running_loop().call_exception_handler(
                        {"message": "A request failed", "exception": error}
                    )
                    continue
                if awaited is None:
                    unfinished[steps] = context
                elif type(awaited) is PeerFuture:
                    awaited.add_done_callback(partial(self._schedule, steps, context), context=context)
                elif awaited is not _FINISHED:
                    self._finish_in_task(_Suspended(steps, awaited), context)
            if not unfinished:
                return
            running = unfinished
        for steps, context in running.items():
            self._finish_in_task(_Suspended(steps, None), context)

    def _finish_in_task(self, rest: "_Suspended", context: Context) -> None:
        task = asyncio.create_task(_finish(rest), context=context)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def get_a_task() -> None:
    """Goes on in a task, by waiting for a future."""
    loop = asyncio.get_running_loop()
    next_turn = loop.create_future()
    loop.call_soon(next_turn.set_result, None)
    await asyncio.shield(next_turn)  # a cancelled future would refuse its result


class _Suspended:
    """The rest of a coroutine that waits for `awaited`, which is a future, or None for one turn of the loop."""

    def __init__(self, steps: Generator[Any, None, None], awaited: Any) -> None:
        self._steps = steps
        self._awaited = awaited

    def __await__(self) -> Generator[Any, None, None]:
        awaited = self._awaited
        while awaited is not _FINISHED:
            try:
                yield awaited
            except BaseException as error:  # the future's own, or the task's cancellation
                awaited = self._throw(error)
            else:
                awaited = next(self._steps, _FINISHED)

    def _throw(self, error: BaseException) -> Any:
        """Raises the error in the coroutine, and returns what that waits for next."""
        try:
            return self._steps.throw(error)
        except StopIteration:
            return _FINISHED


async def _finish(rest: _Suspended) -> None:
    """A task needs a real coroutine, because anyio inspects it."""
    await rest

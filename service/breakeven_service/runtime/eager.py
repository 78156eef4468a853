"""Starts a coroutine at once, and gives it a task only if it has to wait.

Most requests to score never wait, and a task would cost them a second turn of the event loop. Python 3.12's eager
tasks are the same idea. The difference is that here `asyncio.current_task()` is None until the first wait, so code
that needs a task, as `asyncio.timeout` and anyio do, must first `await asyncio.sleep(0)`.
"""

import asyncio
from collections.abc import Coroutine, Generator
from contextvars import copy_context
from typing import Any

_FINISHED = object()


def start_eagerly(coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
    """Runs the coroutine, in a context of its own, until it ends or waits. Returns the task for the rest, if any."""
    context = copy_context()
    steps = coroutine.__await__()
    awaited = context.run(next, steps, _FINISHED)
    if awaited is _FINISHED:
        return None
    return asyncio.create_task(_finish(_Suspended(steps, awaited)), context=context)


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

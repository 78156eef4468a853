"""Lets a caller that must not be held up, such as an event loop, try work that is nearly always quick."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")

_must_be_quick: ContextVar[bool] = ContextVar("must_be_quick", default=False)


class _TooMuchWork(Exception):
    """The work would take long, and was left undone."""


def try_quickly(function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result | None:
    """The function's result, or None if it comes to `before_long_work`. Then call it again where it may take long."""
    token = _must_be_quick.set(True)
    try:
        return function(*arguments)
    except _TooMuchWork:
        return None
    finally:
        _must_be_quick.reset(token)


def before_long_work() -> None:
    """Ends the `try_quickly` that the running code is in, if it is in one. Call it only before anything is changed."""
    if _must_be_quick.get():
        raise _TooMuchWork

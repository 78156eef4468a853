"""How the event loop tells a report's thread that its caller has hung up."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Abandoned(Exception):
    """The work was stopped, because nobody waits for its result."""


class HangUp:
    """Whether a request's caller has hung up, and the means to interrupt what runs for it. Threads may share it."""

    def __init__(self) -> None:
        self.has_happened = False
        self._interrupts: list[Callable[[], None]] = []
        self._lock = threading.Lock()

    def interrupt(self) -> None:
        """Interrupts what is running at this moment. It may wait for the network."""
        with self._lock:
            for interrupt in self._interrupts:
                interrupt()

    @contextmanager
    def interruptible_by(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Lets `interrupt` be called while the block runs. No call is under way once the block has ended."""
        with self._lock:
            self._interrupts.append(interrupt)
        try:
            yield
        finally:
            with self._lock:
                self._interrupts.remove(interrupt)


# None unless the running code works for a request that may be stopped.
current_hang_up: ContextVar[HangUp | None] = ContextVar("current_hang_up", default=None)


def stop_if_abandoned() -> None:
    """Raises `Abandoned` if the running code works for a caller who has hung up. Call it between long steps."""
    hang_up = current_hang_up.get()
    if hang_up is not None and hang_up.has_happened:
        raise Abandoned

"""Whether this worker has been told to stop, so that a request which cannot finish in time can say so."""

import signal
import time
from types import FrameType

GRACE_SECONDS = 20  # from the signal, until open requests are cancelled

_signalled_at: float | None = None


def watch_stop_signals() -> None:
    """Notes the time of SIGTERM or SIGINT, and then calls the handler that was in place."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

    def note_signal(number: int, frame: FrameType | None) -> None:
        global _signalled_at
        if _signalled_at is None:
            _signalled_at = time.monotonic()
        handler = handlers[signal.Signals(number)]
        if callable(handler):
            handler(number, frame)

    for number in handlers:
        signal.signal(number, note_signal)


def is_stopping_within(seconds: float) -> bool:
    """Whether the worker has been told to stop, and open requests have no more than this left."""
    return _signalled_at is not None and time.monotonic() + seconds >= _signalled_at + GRACE_SECONDS

"""A Dask cluster of the user's own, for files and for training folds."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from breakeven.errors import Failure, Unavailable, quote

_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A `distributed.Client`, once it is sure that the workers would give the same answers as this process."""
    try:
        import distributed
    except ImportError:
        raise Failure("extra_required", 'Dask is not installed. Install Breakeven with its extra: ".[dask]".') from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise Unavailable("unreachable", f"No Dask scheduler answers at {quote(address)}. Check the address.") from None
    with client:
        own = version("breakeven")
        for worker, found in client.run(version, "breakeven", on_error="return").items():
            if found != own and not isinstance(found, OSError):  # which is a worker that has just gone
                raise Failure("other_version", f"The Dask worker {worker} lacks Breakeven {own}. Install it there.")
        try:
            yield client
        except distributed.KilledWorker:
            detail = "One task ended several Dask workers, most likely for want of memory. Give them more."
            raise Failure("workers_died", detail) from None
        except distributed.client.FutureCancelledError:
            raise Unavailable("unreachable", f"The Dask scheduler at {quote(address)} has gone.") from None

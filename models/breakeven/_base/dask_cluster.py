"""Connects to a Dask cluster of the user's own, which scores files and fits folds."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from breakeven.errors import Failure, Unavailable, quote

_CONNECT_SECONDS = 10


@contextmanager
def connect_to_cluster(address: str) -> Iterator[Any]:
    """A `distributed.Client`, once it is sure that the workers would give the same answers as this process."""
    try:
        import distributed
    except ImportError:
        remedy = 'Install Breakeven with its extra: ".[dask]".'
        raise Failure("extra_required", "Dask is not installed.", remedy=remedy, parts={"extra": "dask"}) from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        cause = f"No Dask scheduler answers at {quote(address)}."
        raise Unavailable("unreachable", cause, remedy="Check the address.", parts={"address": address}) from None
    with client:
        _check_versions(client)
        try:
            yield client
        except distributed.KilledWorker:
            cause = "One task ended several Dask workers, most likely for want of memory."
            raise Failure("workers_died", cause, remedy="Give them more.") from None
        except distributed.client.FutureCancelledError:
            cause = f"The Dask scheduler at {quote(address)} has gone."
            raise Unavailable("unreachable", cause, parts={"address": address}) from None


def _check_versions(client: Any) -> None:
    our_version = version("breakeven")
    for worker, their_version in client.run(version, "breakeven", on_error="return").items():
        has_just_gone = isinstance(their_version, OSError)
        if their_version != our_version and not has_just_gone:
            raise Failure(
                "other_version",
                f"The Dask worker {worker} lacks Breakeven {our_version}.",
                remedy="Install it there.",
                parts={"worker": worker, "version": our_version},
            )

"""A future for requests that the server takes through their stages together: see `runtime/rounds.py`."""

import asyncio
from typing import TypeVar

T = TypeVar("T")


class PeerFuture(asyncio.Future[T]):
    """What a request awaits from another request. It needs no task for that, so nothing else can cancel it.

    The other request must therefore settle or cancel the future, however it ends itself.
    """

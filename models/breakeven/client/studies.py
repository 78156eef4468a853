from collections.abc import Callable

from breakeven._base.progress import Progress
from breakeven.client.transport import Transport
from breakeven.shapes import Json


class Studies:
    """A group of routes that start jobs. `wait` is the client's."""

    def __init__(self, transport: Transport, wait: Callable[..., Json]) -> None:
        self._transport, self._wait = transport, wait

    def _result(self, path: str, body: Json, progress: Progress) -> Json:
        return self._wait(self._transport.json("POST", path, body, once=True)["id"], progress=progress)

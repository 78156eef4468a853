"""A cache of the values that were used last, limited by their size."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

Value = TypeVar("Value")

_LARGEST_ENTRY_ALLOWANCE = 4  # in multiples of the cache's size


class _Entry(NamedTuple):
    value: Any
    size_bytes: int


class LruCache:
    """Keeps the most recently used values, up to about `max_bytes`. Threads may share it.

    Nothing is ever invalidated, so a key must be made of ids that are never reused.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()  # the least recently used first
        self._lock = threading.Lock()

    def get(self, key: Hashable, *, load: Callable[[], Value], size_of: Callable[[Value], float]) -> Value:
        """The value under `key`, loaded if need be. Loading holds no lock, so two threads may both load it."""
        with self._lock:
            entry = self._entries.pop(key, None)
        value: Value = load() if entry is None else entry.value
        with self._lock:
            self._entries[key] = _Entry(value, int(size_of(value)))
            while self._counted_bytes() > self._max_bytes:
                self._entries.popitem(last=False)
        return value

    def _counted_bytes(self) -> int:
        """The entries' total size, without the largest one's up to an allowance.

        Otherwise the out-of-fold predictions of a million rows would never fit, and be loaded for every preview.
        """
        sizes = [entry.size_bytes for entry in self._entries.values()]
        uncounted = min(max(sizes, default=0), _LARGEST_ENTRY_ALLOWANCE * self._max_bytes)
        return sum(sizes) - uncounted

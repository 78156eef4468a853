"""Where parts are decided: on this machine's cores, or on a Dask cluster's."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from breakeven._base.dask_cluster import connected
from breakeven._base.lazy_imports import pl
from breakeven.scoring.bulk.parts import Part, Source
from breakeven.tables.options import ReadOptions

T = TypeVar("T")


@dataclass(frozen=True)
class Pool:
    """`submit` gives a future. `threads` is asked anew each time, because a cluster grows and shrinks."""

    submit: Callable[..., Any]
    threads: Callable[[], int]
    sees_files: bool = True

    def start(self, work: Callable[[Part], T], part: Part, options: ReadOptions) -> Callable[[], T]:
        """Gives the function that waits for the result."""
        result: Callable[[], T] = self.submit(work, part if self.sees_files else part.with_its_rows(options)).result
        return result

    def ahead(self, started: Iterable[T]) -> Iterator[T]:
        """The same items, taken early enough to keep every thread busy, and no earlier."""
        waiting: deque[T] = deque()
        for each in started:
            waiting.append(each)
            while len(waiting) > 1.5 * max(self.threads(), 1):
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()


@contextmanager
def pool_for(sources: list[Source], dask: str | None) -> Iterator[Pool]:
    if dask is None:
        threads = ThreadPoolExecutor(pl.thread_pool_size(), thread_name_prefix="part")  # which heeds a CPU quota
        try:
            yield Pool(threads.submit, pl.thread_pool_size)
        finally:
            threads.shutdown(cancel_futures=True)
        return
    with connected(dask) as client:
        found = client.run(_sees, [(str(each.path), each.size, each.changed_at) for each in sources], on_error="return")
        sees_files = bool(found) and all(each is True for each in found.values())
        yield Pool(partial(client.submit, pure=False), lambda: sum(client.nthreads().values()), sees_files)


def _sees(files: list[tuple[str, int, int]]) -> bool:
    return all((status := os.stat(path)).st_size == size and status.st_mtime_ns == time for path, size, time in files)  # noqa: PTH116

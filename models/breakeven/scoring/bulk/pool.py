"""Where parts are decided: on this machine's cores, or on a Dask cluster's."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

from breakeven._base.dask_cluster import connect_to_cluster
from breakeven._base.lazy_imports import pl
from breakeven.scoring.bulk import blocks
from breakeven.scoring.bulk.blocks import Block
from breakeven.scoring.bulk.parts import Part
from breakeven.scoring.bulk.processes import BlockInProcess, open_processes
from breakeven.scoring.bulk.sources import Source
from breakeven.tables.options import ReadOptions

T = TypeVar("T")

_PARTS_PER_THREAD = 1.5  # under way at once: enough that no thread waits, and few enough to bound the memory


@dataclass(frozen=True)
class Pool:
    """Threads that work on parts, here or on a cluster. `sees_files` says whether they can open the input files."""

    submit: Callable[..., Future[Any]]
    count_threads: Callable[[], int]  # asked anew each time, because a cluster grows and shrinks
    sees_files: bool = True
    get_processes: Callable[[], Executor] | None = None  # that read JSON Lines for the threads

    def start(self, function: Callable[[Part], T], part: Part, options: ReadOptions) -> Future[T]:
        """Starts `function(part)`. Dask's futures are not the standard library's, but have their `result`."""
        if not self.sees_files:
            part = part.with_rows_loaded(options)
        if self.get_processes is not None and isinstance(part.load, Block) and part.load.layout is None:
            part = replace(part, load=BlockInProcess(part.load, self.get_processes()))
        return self.submit(function, part)

    def prefetch(self, items: Iterable[T]) -> Iterator[T]:
        """Yields the same items, but takes them early enough to keep every thread busy, and no earlier.

        `items` must be lazy, so that taking one is what starts the work on it.
        """
        under_way: deque[T] = deque()
        for item in items:
            under_way.append(item)
            while len(under_way) > _PARTS_PER_THREAD * max(self.count_threads(), 1):
                yield under_way.popleft()
        while under_way:
            yield under_way.popleft()


@contextmanager
def open_pool(sources: list[Source], dask_address: str | None) -> Iterator[Pool]:
    """The pool of the Dask scheduler at that address, or else one of local threads."""
    if dask_address is None:
        cores = pl.thread_pool_size()  # polars heeds a CPU quota
        is_large = sum(source.size_bytes for source in sources) > blocks.BLOCK_BYTES  # processes are slow to start
        with ExitStack() as stack:
            executor = ThreadPoolExecutor(cores, thread_name_prefix="part")
            get_processes = (
                cache(lambda: stack.enter_context(open_processes(cores))) if cores > 1 and is_large else None
            )
            try:
                yield Pool(executor.submit, pl.thread_pool_size, get_processes=get_processes)
            finally:
                executor.shutdown(cancel_futures=True)
        return
    with connect_to_cluster(dask_address) as client:
        answers = client.run(_sees_same_files, sources, on_error="return")  # by worker: True, False or an error
        sees_files = len(answers) > 0 and all(answer is True for answer in answers.values())
        yield Pool(partial(client.submit, pure=False), lambda: sum(client.nthreads().values()), sees_files)


def _sees_same_files(sources: list[Source]) -> bool:
    """Whether this machine has each file at the same path, with the same size and time."""
    for source in sources:
        status = source.path.stat()
        if status.st_size != source.size_bytes or status.st_mtime_ns != source.modified_ns:
            return False
    return True

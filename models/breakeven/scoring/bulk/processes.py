"""Processes that read blocks of JSON Lines. Its parser holds Python's lock, so threads would share one core."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, replace

from breakeven.scoring.bulk.blocks import Block
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable

_PARENT_CHECK_SECONDS = 0.5


@dataclass(frozen=True)
class BlockInProcess:
    """The `Loader` of a block that one of `processes` reads, while the calling thread waits."""

    block: Block
    processes: Executor

    def __call__(self, options: ReadOptions) -> list[RawTable]:
        tables = self.processes.submit(_read_block, self.block, options).result()
        text = self.block.data.decode("latin-1")  # only its numbers are looked at, and this is quicker than a pipe
        return [replace(table, json_text=text) for table in tables]


@contextmanager
def open_processes(count: int) -> Iterator[Executor]:
    """So many processes, which start with the first block.

    They are loky's, because those of the standard library would run a caller's script again, or fork its threads.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    processes = ProcessPoolExecutor(
        count, initializer=_follow_parent, initargs=(os.getpid(),), env={"POLARS_MAX_THREADS": "1"}
    )
    try:
        yield processes
    finally:
        processes.shutdown(kill_workers=True)


def _read_block(block: Block, options: ReadOptions) -> list[RawTable]:
    return [replace(table, json_text="") for table in block(options)]


def _follow_parent(parent_id: int) -> None:
    """Leaves Ctrl-C to the parent, and ends this process once the parent is gone, as after `kill -9`."""

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_id:
            time.sleep(_PARENT_CHECK_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_orphaned, daemon=True).start()

"""Runs tasks on empty servers, one on each core."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from benchmarks.speed.processes import HOST, ONE_THREAD, serving
from breakeven import Client

Task = TypeVar("Task")
Result = TypeVar("Result")


def map_on_servers(
    run: Callable[[Client, Task], Result], tasks: Sequence[Task], cores: Sequence[int], first_port: int
) -> list[Result]:
    """Each task's result. A task has its server to itself while it runs."""
    idle_clients: SimpleQueue[Client] = SimpleQueue()

    def run_on_idle_server(task: Task) -> Result:
        client = idle_clients.get()
        try:
            return run(client, task)
        finally:
            idle_clients.put(client)

    with ExitStack() as stack:
        for port, core in enumerate(cores, first_port):
            idle_clients.put(stack.enter_context(_run_server(core, port)))
        pool = stack.enter_context(ThreadPoolExecutor(len(cores)))
        return list(pool.map(run_on_idle_server, tasks))


@contextmanager
def _run_server(core: int, port: int) -> Iterator[Client]:
    """A new, empty server with default settings, on one core."""
    command: list[str | Path] = [Path(sys.executable).with_name("breakeven"), "serve", "--port", str(port)]
    with tempfile.TemporaryDirectory() as folder:
        variables = {"BREAKEVEN_DATA_DIR": folder, "BREAKEVEN_JOB_CORES": "1", **ONE_THREAD}
        with (
            serving(f"promise-{port}", command, port=port, ready_path="/readyz", variables=variables, core=core),
            Client(f"http://{HOST}:{port}") as client,
        ):
            yield client

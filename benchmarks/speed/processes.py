"""Servers pinned to one core, with the load generator on another. Linux only."""

import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import psutil

from benchmarks.environments import CACHE

HOST = "127.0.0.1"
ROOT = Path(__file__).parents[2]
SERVER_CORE = min(os.sched_getaffinity(0))
CLIENT_CORE = max(os.sched_getaffinity(0))
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_PORTS = iter(range(18100, 18200))

Command = Sequence[str | Path]


class BenchmarkError(Exception):
    """A contender failed or answered wrongly, so no figure of it would mean anything."""


def pinned(core: int, command: Command) -> Command:
    return ["taskset", "--cpu-list", str(core), *command]


@contextmanager
def on_core(core: int) -> Iterator[None]:
    """Pin this thread, and with it the threads and processes that it starts in the block."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def free_port() -> int:
    for port in _PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind((HOST, port))
            return port
    raise BenchmarkError("No port from 18100 to 18199 is free.")


def output_of(command: Command, variables: Mapping[str, str] | None = None) -> str:
    """Run a program to its end with one thread, from the repository's root."""
    environment = {**os.environ, **ONE_THREAD, **(variables or {})}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    ready_seconds: float

    def memory_mb(self) -> float:
        """Resident memory of the server and its children."""
        return sum(process.memory_info().rss for process in self._processes()) / 1e6

    def peak_memory_mb(self) -> float:
        """The most resident memory that any one of its living processes has had."""
        statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in self._processes()]
        return max(int(kib) for status in statuses for kib in re.findall(r"VmHWM:\s*(\d+)", status)) * 1024 / 1e6

    def settle(self) -> None:
        """Wait out abandoned requests, which would take the core from the next contender."""
        before = None
        for _ in range(200):
            cpu_seconds = self._cpu_seconds()
            if cpu_seconds == before:
                return
            before = cpu_seconds
            time.sleep(0.05)

    def _cpu_seconds(self) -> float:
        total = 0.0
        for process in self._processes():
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system
        return total

    def _processes(self) -> list[psutil.Process]:
        """The server and all that it started. BentoML's workers are in sessions of their own."""
        server = psutil.Process(self.pid)
        return [server, *server.children(recursive=True)]


@contextmanager
def serving(
    name: str, command: Command, *, port: int, ready_path: str, variables: Mapping[str, str], core: int = SERVER_CORE
) -> Iterator[Server]:
    """Run a server on one core, from when `ready_path` answers 200 until the block ends."""
    log = CACHE / "speed" / f"{name}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    # The caller's own settings could point a contender at a real database.
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("BREAKEVEN_")}
    started = time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(
            pinned(core, command),
            cwd=ROOT,
            env={**inherited, **variables},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while not _is_ready(port, ready_path):
            if process.poll() is not None or time.perf_counter() - started > 180:
                raise BenchmarkError(f"{name} did not start; see {log}")
            time.sleep(0.01)
        yield Server(process.pid, port, time.perf_counter() - started)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_ready(port: int, path: str) -> bool:
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()

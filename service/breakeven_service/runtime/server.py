"""The long-running processes: the API with its workers, and the job runner."""

import gc
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import uvicorn
from starlette.types import ASGIApp

from breakeven_service.auth.caller import HOW_TO_MAKE_A_KEY
from breakeven_service.core.logs import log, set_up_logging
from breakeven_service.core.settings import Settings, is_loopback
from breakeven_service.core.shutdown import GRACE_SECONDS, watch_stop_signals
from breakeven_service.db.database import Database
from breakeven_service.db.pages import PageQuery
from breakeven_service.features.keys.operations import list_keys
from breakeven_service.jobs.runner import Runner
from breakeven_service.runtime.housekeeping import Housekeeping

_WANTED_OPEN_FILES = 2**16
_OPEN_FILES_WHERE_UNLIMITED = 10_000


@contextmanager
def open_database(settings: Settings) -> Iterator[Database]:
    """Sets up logging, and opens the database with its schema up to date."""
    set_up_logging(settings)
    database = Database(settings)
    try:
        database.migrate()
        yield database
    finally:
        database.close()


def serve(settings: Settings, *, workers: int, runs_jobs: bool) -> None:
    """Runs the API until it is told to stop, with housekeeping and, if it `runs_jobs`, a job runner beside it."""
    with open_database(settings) as database:
        _warn_if_no_key(settings, database)
    _raise_open_file_limit()
    os.environ["BREAKEVEN_HOST"] = settings.host  # workers read their settings from the environment
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn drains, then raises the signal again
    with (
        suppress(KeyboardInterrupt),
        _shared_metrics_folder(workers),
        _in_background(Housekeeping(settings)),
        _in_background(Runner(settings)) if runs_jobs else nullcontext(),
    ):
        uvicorn.run(
            "breakeven_service.runtime.server:worker_app",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=workers,
            lifespan="on",
            http="breakeven_service.runtime.protocol:Protocol",
            ws="none",
            access_log=False,
            log_config=None,
            proxy_headers=False,
            server_header=False,
            reset_contextvars=True,  # or a pipelined request would start in the context of the one before it
            timeout_keep_alive=75,  # longer than a load balancer's usual 60, which must be the one to close
            timeout_graceful_shutdown=GRACE_SECONDS,
            timeout_worker_healthcheck=60,  # compiling the kernels can keep a new worker busy
        )


def worker_app() -> ASGIApp:
    """Sets up a worker's process, and makes its app. uvicorn calls this in each worker."""
    from breakeven_service.runtime.app import create_app
    from breakeven_service.runtime.protocol import Protocol

    parent = multiprocessing.parent_process()
    if parent is not None:
        threading.Thread(target=_stop_with_parent, args=[parent], daemon=True).start()
    watch_stop_signals()  # uvicorn has set its own handlers by now
    sys.setswitchinterval(0.0005)  # how long a thread with a batch may keep a single record waiting
    gc.set_threshold(20_000)  # requests leave few cycles, and looking for them so often took time from each
    settings = Settings()
    set_up_logging(settings)
    Protocol.send_timeout_seconds = settings.send_timeout_seconds
    return create_app(settings)


def work(settings: Settings) -> None:
    """Runs jobs, and no API, until it is told to stop."""
    with open_database(settings):
        runner = Runner(settings)
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: runner.stopping.set())
    log.info("Waiting for jobs.")
    runner.run()


def _warn_if_no_key(settings: Settings, database: Database) -> None:
    if is_loopback(settings.host) or settings.api_key or list_keys(database, PageQuery()).items:
        return
    log.warning("On %s every request needs a key, and there is none yet. %s", settings.host, HOW_TO_MAKE_A_KEY)


def _raise_open_file_limit() -> None:
    """A common default of 1,024 open files is below our limit on connections."""
    with suppress(ValueError, OSError):
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        soft_limit = min(hard_limit, _WANTED_OPEN_FILES) if hard_limit > 0 else _OPEN_FILES_WHERE_UNLIMITED
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))


@contextmanager
def _shared_metrics_folder(workers: int) -> Iterator[None]:
    """Gives several workers a folder through which they share their metrics.

    It is in memory where it can be: on a full disk, a write to a mapped file ends the process.
    """
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
    if workers == 1:
        yield
        return
    parent_folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="breakeven-metrics-", dir=parent_folder) as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield


def _stop_with_parent(parent: multiprocessing.process.BaseProcess) -> None:
    """Ends this worker when its parent ends. A killed server's workers would otherwise live on, holding its port."""
    parent.join()
    signal.raise_signal(signal.SIGTERM)


@contextmanager
def _in_background(loop: Housekeeping | Runner) -> Iterator[None]:
    """Runs a loop on a thread of its own, until the block ends."""
    thread = threading.Thread(target=loop.run, name=type(loop).__name__, daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.stopping.set()
        thread.join(10)

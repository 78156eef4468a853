"""The long-running processes: the API with its workers, and the job runner."""

import gc
import logging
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
from breakeven_service.core.logs import set_up_logging
from breakeven_service.core.settings import Settings, is_loopback
from breakeven_service.db.database import Database
from breakeven_service.db.pages import PageQuery
from breakeven_service.features.keys.operations import list_keys
from breakeven_service.jobs.runner import Runner
from breakeven_service.runtime.housekeeping import Housekeeping

log = logging.getLogger("breakeven")


@contextmanager
def opened(settings: Settings) -> Iterator[Database]:
    """The database, migrated."""
    set_up_logging(settings)
    database = Database(settings)
    try:
        database.migrate()
        yield database
    finally:
        database.close()


def serve(settings: Settings, *, workers: int, runs_jobs: bool) -> None:
    with opened(settings) as database:
        if not (is_loopback(settings.host) or settings.api_key or list_keys(database, PageQuery()).items):
            log.warning("On %s every request needs a key, and there is none yet. %s", settings.host, HOW_TO_MAKE_A_KEY)
    with suppress(ValueError, OSError):  # a common default of 1,024 open files is below the limit on connections
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 2**16) if hard > 0 else 10_000, hard))
    os.environ["BREAKEVEN_HOST"] = settings.host  # workers read their settings from the environment
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn drains, then raises the signal again
    with (
        suppress(KeyboardInterrupt),
        _sharing_metrics(workers),
        _running(Housekeeping(settings)),
        _running(Runner(settings)) if runs_jobs else nullcontext(),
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
            timeout_keep_alive=75,  # longer than a load balancer's usual 60, which must be the one to close
            timeout_graceful_shutdown=20,
            timeout_worker_healthcheck=60,  # compiling the kernels can keep a new worker busy
        )


def worker_app() -> ASGIApp:
    from breakeven_service.runtime.app import create_app
    from breakeven_service.runtime.protocol import Protocol

    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_with, args=[parent], daemon=True).start()
    sys.setswitchinterval(0.0005)  # how long a thread with a batch may keep a single record waiting
    gc.set_threshold(20_000)  # requests leave few cycles, and looking for them so often took time from each
    set_up_logging(settings := Settings())
    Protocol.send_timeout_seconds = settings.send_timeout_seconds
    return create_app(settings)


def work(settings: Settings) -> None:
    with opened(settings):
        runner = Runner(settings)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: runner.stopping.set())
    log.info("Waiting for jobs.")
    runner.run()


@contextmanager
def _sharing_metrics(workers: int) -> Iterator[None]:
    """In memory where it can be: on a full disk, a write to a mapped file ends the process."""
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
    if workers == 1:
        yield
        return
    place = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="breakeven-metrics-", dir=place) as os.environ["PROMETHEUS_MULTIPROC_DIR"]:
        yield


def _stop_with(parent: multiprocessing.process.BaseProcess) -> None:
    """Else a killed server's workers would live on, holding its port."""
    parent.join()
    signal.raise_signal(signal.SIGTERM)


@contextmanager
def _running(runner: Housekeeping | Runner) -> Iterator[None]:
    thread = threading.Thread(target=runner.run, name=type(runner).__name__, daemon=True)
    thread.start()
    try:
        yield
    finally:
        runner.stopping.set()
        thread.join(10)

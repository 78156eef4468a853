"""Starts and stops the demo's own server. It outlives the command, and never touches a configured database."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import httpx2

from breakeven.errors import Failure
from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database

_HOST = "127.0.0.1"
_PROCESS_FILE = "server.json"
_LOG_FILE = "server.log"
_MAX_START_SECONDS = 180  # the first start compiles the kernels
_POLL_SECONDS = 0.1


class _ServerProcess(NamedTuple):
    """A server that the demo started. It is stored as a JSON list, for a later command to find."""

    pid: int
    port: int


def start_server(settings: Settings) -> str:
    """Start the server, or find the one that an earlier demo left. Return its address once it is ready."""
    folder = _demo_folder(settings)
    running = _find_running_server(folder)
    if running is not None:
        return _address(running.port)

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    port = _find_free_port(settings.port)
    process = _spawn_server(folder, port)
    (folder / _PROCESS_FILE).write_text(json.dumps(_ServerProcess(process.pid, port)))

    deadline = time.monotonic() + _MAX_START_SECONDS
    while not _is_ready(port):
        has_exited = process.poll() is not None
        if has_exited or time.monotonic() > deadline:
            process.kill()
            log_path = str(folder / _LOG_FILE)
            raise Failure(
                "demo_failed", "The server did not start.", remedy=f"See {log_path}.", parts={"file": log_path}
            )
        time.sleep(_POLL_SECONDS)
    return _address(port)


def stop_server(settings: Settings) -> bool:
    """Tell the server to stop. Return whether it was running."""
    folder = _demo_folder(settings)
    running = _find_running_server(folder)
    if running is None:
        return False
    os.kill(running.pid, signal.SIGTERM)
    (folder / _PROCESS_FILE).unlink()
    return True


def open_database(settings: Settings) -> Database:
    """The SQLite database of the demo's server, whatever database is configured."""
    return Database(settings.model_copy(update={"data_dir": _demo_folder(settings), "database_url": None}))


def _demo_folder(settings: Settings) -> Path:
    return settings.data_dir.resolve() / "demo"


def _spawn_server(folder: Path, port: int) -> subprocess.Popen[bytes]:
    """Start `breakeven serve` in a session of its own, with its data in `folder` and none of the user's settings."""
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("BREAKEVEN_")}
    environment["BREAKEVEN_DATA_DIR"] = str(folder)
    with (folder / _LOG_FILE).open("ab") as log:
        return subprocess.Popen(
            # -P keeps the working directory off the module path.
            [sys.executable, "-P", "-m", "breakeven_service", "serve", "--port", str(port)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def _find_running_server(folder: Path) -> _ServerProcess | None:
    """The server that was last started in `folder`, if its process is alive and answers."""
    try:
        pid, port = json.loads((folder / _PROCESS_FILE).read_text())
        os.kill(pid, 0)  # signal 0 only checks that the process exists
    except (OSError, ValueError):
        return None
    if not _is_ready(port):
        return None
    return _ServerProcess(pid, port)


def _address(port: int) -> str:
    return f"http://{_HOST}:{port}"


def _is_ready(port: int) -> bool:
    try:
        return httpx2.get(f"{_address(port)}/readyz", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def _find_free_port(preferred_port: int) -> int:
    try:
        probe = socket.create_server((_HOST, preferred_port))
    except OSError:
        probe = socket.create_server((_HOST, 0))  # the system picks one
    with probe:
        _, port = probe.getsockname()
    return int(port)

"""The demo's own server. It outlives the command, and never touches a configured database."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx2

from breakeven.errors import Failure
from breakeven_service.core.settings import Settings

_START_SECONDS = 180


def start(settings: Settings) -> str:
    """Its address, once it is ready. One that an earlier demo left is used again."""
    folder = _folder(settings)
    if running := _running(folder):
        return _address(running[1])
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    port = _free_port(settings.port)
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("BREAKEVEN_")}
    with (folder / "server.log").open("ab") as log:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "breakeven_service", "serve", "--port", str(port)],
            env=environment | {"BREAKEVEN_DATA_DIR": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (folder / "server.json").write_text(json.dumps([server.pid, port]))
    deadline = time.monotonic() + _START_SECONDS
    while not _answers(port):
        if server.poll() is not None or time.monotonic() > deadline:
            server.kill()
            raise Failure("demo_failed", f"The server did not start. See {folder / 'server.log'}.")
        time.sleep(0.1)
    return _address(port)


def stop(settings: Settings) -> None:
    folder = _folder(settings)
    if running := _running(folder):
        os.kill(running[0], signal.SIGTERM)
        (folder / "server.json").unlink()
    print("Stopped the demo's server." if running else "The demo's server is not running.")


def _folder(settings: Settings) -> Path:
    return settings.data_dir.resolve() / "demo"


def _running(folder: Path) -> tuple[int, int] | None:
    try:
        pid, port = json.loads((folder / "server.json").read_text())
        os.kill(pid, 0)
    except (OSError, ValueError):
        return None
    return (pid, port) if _answers(port) else None


def _address(port: int) -> str:
    return f"http://127.0.0.1:{port}"


def _answers(port: int) -> bool:
    try:
        return httpx2.get(_address(port) + "/readyz", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def _free_port(wanted: int) -> int:
    try:
        probe = socket.create_server(("127.0.0.1", wanted))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return int(probe.getsockname()[1])

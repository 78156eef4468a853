"""Real `breakeven` processes, started as a user would start them."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress

import httpx2

from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


class Instance:
    """One database, and the processes on it."""

    def __init__(self, folder, database_url=None, **settings):
        self.folder = folder
        self.log = folder / "log"
        self.settings = {"data_dir": folder / "data", "database_url": database_url or "", **settings}
        self.processes = []
        self.clients = []

    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("BREAKEVEN_")}
        return inherited | {f"BREAKEVEN_{name.upper()}": str(value) for name, value in self.settings.items()}

    def open_database(self):
        return Database(
            Settings(data_dir=self.settings["data_dir"], database_url=self.settings["database_url"] or None)
        )

    @contextmanager
    def database(self):
        with closing(self.open_database()) as database:
            database.migrate()
            yield database

    def command(self, *arguments):
        command = [sys.executable, "-m", "breakeven_service", *arguments]
        return subprocess.run(command, env=self.environment(), capture_output=True, text=True, timeout=90)

    def spawn(self, *arguments):
        with self.log.open("ab") as log:
            command = [sys.executable, "-m", "breakeven_service", *arguments]
            process = subprocess.Popen(command, env=self.environment(), stdout=log, stderr=log, process_group=0)
        self.processes.append(process)
        return process

    def serve(self, *arguments, port=None):
        """A client of a new server, which is its `process`."""
        port = port or free_port()
        api = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
        self.clients.append(api)
        api.process = self.spawn("serve", "--port", str(port), *arguments)

        def is_ready():
            assert api.process.poll() is None, self.log.read_text()
            with suppress(httpx2.TransportError):
                return api.get("/readyz").is_success

        eventually(is_ready, seconds=180)  # the first compiles the kernels
        return api

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self.clients:
            client.close()
        for process in self.processes:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

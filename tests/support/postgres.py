"""A PostgreSQL server of the tests' own."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.server import free_port


def _find_programs():
    on_path = shutil.which("initdb")
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), *filter(None, [on_path])]
    folders = [Path(each).resolve().parent for each in found]
    return next((folder for folder in folders if (folder / "postgres").exists()), None)


PROGRAMS = _find_programs()
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class Postgres:
    def __init__(self, *, durable=False):
        self.durable = durable
        self.folder = Path(tempfile.mkdtemp(prefix="breakeven-pg-"))
        self.user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = free_port()
        self._run("initdb", "-U", "tests", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()

    def _run(self, program, *arguments):
        command = [PROGRAMS / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -c fsync={self.durable}"
        self._run("pg_ctl", "-w", "-l", self.folder / "log", "-o", options, "start")

    def stop(self):
        self._run("pg_ctl", "-w", "-m", "fast", "stop")

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self):
        name = "t" + uuid.uuid4().hex
        base = f"postgresql://tests@127.0.0.1:{self.port}/"
        with psycopg.connect(base + "postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return base + name

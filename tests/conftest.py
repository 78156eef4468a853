import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests.support import postgres
from tests.support.interfaces import client, name, server  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

CHROMIUM = shutil.which("chromium")
collect_ignore = []
if CHROMIUM is None:
    collect_ignore.append("service/console")
if postgres.PROGRAMS is None:
    collect_ignore.append("service/db/test_postgresql.py")
if None in (postgres.PROGRAMS, postgres.PGBOUNCER):
    collect_ignore.append("service/db/test_pooler.py")


def database_of(item):
    return getattr(item, "callspec", None) and item.callspec.params.get("new_database")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share servers go to the same process: those of one database, of `server`, or of one file."""
    items[:] = [
        item for item in items if database_of(item) != "postgresql" or not item.get_closest_marker("sqlite_only")
    ]
    for item in items:
        otherwise = "server" if "server" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(database_of(item) or otherwise))


def pytest_terminal_summary(terminalreporter):
    if CHROMIUM is None:
        terminalreporter.write_line("Chromium is not installed, so the console was not tested.", yellow=True)
    if postgres.PROGRAMS is None:
        terminalreporter.write_line(
            "PostgreSQL's server programs are not installed (Debian: postgresql), so the tests ran on SQLite alone.",
            yellow=True,
        )


def pytest_sessionfinish(session):
    """A skipped test fails the run, and so does CI without PostgreSQL, PgBouncer or Chromium."""
    if hasattr(session.config, "workerinput"):  # one of pytest-xdist's, which reports to the main process
        return
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped or (os.environ.get("CI") and None in (postgres.PROGRAMS, postgres.PGBOUNCER, CHROMIUM)):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED

"""What is deleted is gone: from the API, and from SQLite's files."""

import gzip
import re
import sqlite3
import stat
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from sqlalchemy import delete, text

from breakeven_service.db import sqlite_file
from breakeven_service.db.audit import add_audit_entry
from breakeven_service.db.models import DecisionRow
from breakeven_service.db.retention import finish_deletions
from tests.support.loans import RECORD, loans, ok, problem, put, score, upload
from tests.support.server import Instance
from tests.support.stored_format import FIXTURES


def stored_bytes(instance):
    """Those of SQLite's files. On PostgreSQL there are none."""
    return b"".join(path.read_bytes() for path in instance.folder.glob("data/breakeven.db*"))


def test_an_erased_record_and_a_purged_log_leave_the_files(api, shared, name):
    put(api, name, model="loans", costs={"ratio": 20}, id_field="ref", keep_records=True)
    score(api, name, [RECORD | {"ref": f"{word}-id", "note": f"{word}-note"} for word in ("erasable", "purgeable")])
    assert shared.settings["database_url"] or b"erasable-note" in stored_bytes(shared)
    ok(api.delete(f"/v1/policies/{name}/decisions/erasable-id"), 204)
    assert b"erasable-" not in stored_bytes(shared)
    ok(api.delete(f"/v1/policies/{name}?purge=true"), 204)
    assert b"purgeable-" not in stored_bytes(shared)


def test_a_datasets_jobs_go_with_it(api, shared, name):
    upload(api, name, loans(200).with_columns(note=pl.format("deletable-{}", pl.int_range(200) % 4)))
    assert "deletable-" in str(ok(api.post(f"/v1/datasets/{name}/discover?wait=true", json={})))
    ok(api.delete(f"/v1/datasets/{name}"), 204)
    assert "deletable-" not in api.get("/v1/jobs").text
    assert b"deletable-" not in stored_bytes(shared)

    upload(api, name, loans(200))  # the earlier deletion is not this one's
    path = f"/v1/jobs/{ok(api.post(f'/v1/datasets/{name}/discover', json={}), 202)['id']}"
    problem(api.delete(path), 409, "job_unfinished")
    with shared.database() as database:
        finish_deletions(database)
    ok(api.post(f"{path}/cancel"))
    ok(api.delete(path), 204)
    problem(api.get(path), 404, "job_not_found")
    assert (
        ok(api.get("/v1/audit", params={"subject": path.removeprefix("/v1/")}))["items"][0]["action"] == "job.deleted"
    )


@pytest.fixture
def released(tmp_path):
    """An instance whose folder and database are as the release made them."""
    (tmp_path / "data").mkdir()
    file = tmp_path / "data/breakeven.db"
    file.write_bytes(gzip.decompress((FIXTURES / "format-1/breakeven.db.gz").read_bytes()))
    file.chmod(0o644)
    return Instance(tmp_path)


def modes_of(instance):
    return [stat.S_IMODE(path.stat().st_mode) for path in instance.folder.glob("data/breakeven.db*")]


def test_new_files_in_a_folder_that_exists_are_private(tmp_path):
    (tmp_path / "data").mkdir()
    instance = Instance(tmp_path)
    with instance.database():
        assert modes_of(instance) == [0o600] * 3


def test_files_that_exist_become_private(released):
    with closing(sqlite3.connect(released.folder / "data/breakeven.db")) as earlier:
        earlier.executescript("PRAGMA journal_mode = WAL; SELECT * FROM counters")
        assert modes_of(released) == [0o644] * 3
        with released.database():
            assert modes_of(released) == [0o600] * 3


def test_jobs_that_outlived_their_dataset_are_deleted(released):
    with released.database() as database:
        for dataset, jobs_left in [("another", 1), ("d", 0)]:
            with database.write() as session:
                add_audit_entry(session, "dataset.deleted", f"datasets/{dataset}", {})
            finish_deletions(database)
            with database.read() as session:
                assert session.scalar(text("SELECT count(*) FROM jobs")) == jobs_left


def test_a_row_that_moved_between_pages_leaves_no_copy(released):
    random = np.random.default_rng(0)
    ids = [f"moved-{number:05}" for number in random.permutation(10_000)]
    rows = [(decision_id, b"x" * random.integers(50, 200)) for decision_id in ids]
    with released.database() as database:
        with database.write() as session:
            connection = session.connection()
            connection.exec_driver_sql("INSERT INTO decisions VALUES (99, ?, 1, 0, ?, NULL, NULL, NULL)", rows)
            connection.execute(delete(DecisionRow).where(DecisionRow.id.in_(ids[::2])))
        sqlite_file.wipe_deleted(database.file)
    assert set(re.findall(r"moved-[0-9]{5}", stored_bytes(released).decode("latin-1"))).isdisjoint(ids[::2])


def test_a_wal_that_a_reader_held_is_emptied_later(released):
    with released.database() as database:
        with database.read() as reader:
            reader.execute(text("SELECT * FROM counters")).all()
            with database.write() as session:
                session.execute(delete(DecisionRow))
            sqlite_file.empty_wal(database.file)
            assert (released.folder / "data/breakeven.db-wal").stat().st_size > 0
        finish_deletions(database)
        assert (released.folder / "data/breakeven.db-wal").stat().st_size == 0

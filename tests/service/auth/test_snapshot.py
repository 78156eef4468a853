import asyncio
import shutil
from contextlib import closing

from sqlalchemy import delete, event, insert, select

from breakeven_service.auth.snapshot import SnapshotCache
from breakeven_service.core.clock import now
from breakeven_service.core.settings import Settings
from breakeven_service.db import backup
from breakeven_service.db.models import KeyRow, PolicyRow, RevisionRow
from tests.support.faults import unpack_first_format
from tests.support.server import Instance, eventually


def open_snapshots(instance):
    settings = Settings(data_dir=instance.settings["data_dir"], database_url=instance.settings["database_url"] or None)
    return closing(SnapshotCache(settings))


def load_snapshot(instance):
    """The first snapshot, and how many queries it took."""
    queries = []
    with open_snapshots(instance) as snapshots:
        event.listen(snapshots._database.engine, "before_cursor_execute", lambda *arguments: queries.append(arguments))
        return snapshots.start(), len(queries)


def test_a_snapshot_takes_as_many_queries_for_a_thousand_limited_keys_as_for_none(instance, tmp_path):
    with instance.database() as database:
        backup.restore(database, unpack_first_format(tmp_path / "old.db"))
        before, queries_before = load_snapshot(instance)
        with database.write() as session:
            policy = session.query(PolicyRow).first().name
            key = {"scopes": "read", "policies": f"{policy} missing", "created_at": now()}
            session.execute(insert(KeyRow), [key | {"name": f"k{n}", "sha256": f"h{n}"} for n in range(1000)])
    after, queries_after = load_snapshot(instance)
    assert queries_after == queries_before and len(after.callers) == len(before.callers) + 1000
    assert after.callers["h7"].policies == {policy, "missing"} and len(after.callers["h7"].models) == 1


def test_a_sqlite_file_that_is_replaced_counts_as_out_of_reach(tmp_path):
    with Instance(tmp_path).database() as database:
        file = database.file
    with closing(SnapshotCache(Settings(data_dir=file.parent))) as snapshots:
        assert not snapshots.start().stale
        shutil.copy(file, tmp_path / "copy")
        (tmp_path / "copy").replace(file)
        eventually(lambda: asyncio.run(snapshots.current()).stale)


def test_rows_that_are_restored_after_the_change_mark_are_noticed(instance, tmp_path):
    """As with pg_restore, which fills a table at a time."""
    with instance.database() as database, open_snapshots(instance) as snapshots:
        backup.restore(database, unpack_first_format(tmp_path / "old.db"))
        with database.engine.begin() as connection:
            revisions = [row._asdict() for row in connection.execute(select(RevisionRow))]
            connection.execute(delete(RevisionRow))
        assert snapshots.start().revisions == {}
        with database.engine.begin() as connection:
            connection.execute(insert(RevisionRow), revisions)
        live = eventually(lambda: asyncio.run(snapshots.current()).revisions)
    assert live.keys() == {revision["policy"] for revision in revisions}

"""One task's error does not stop the others."""

import threading

from sqlalchemy import select

from breakeven_service.core.settings import Settings
from breakeven_service.db import backup
from breakeven_service.db.models import DecisionRow, PolicyRow, TallyRow
from breakeven_service.runtime import housekeeping
from tests.support.faults import unpack_first_format
from tests.support.server import Instance, eventually


def test_one_policys_tracking_error_stops_neither_the_others_tracking_nor_retention(tmp_path, monkeypatch):
    tracked = []

    def track_prior(_, policy):
        tracked.append(policy)
        raise ZeroDivisionError

    def is_expired_decision_gone():
        with database.read() as session:
            return session.get(DecisionRow, (log_id, "old")) is None

    monkeypatch.setattr("breakeven_service.features.traffic.operations.track_prior", track_prior)
    monkeypatch.setattr(housekeeping, "_MIN_PAUSE_SECONDS", 0.01)
    with Instance(tmp_path).database() as database:
        backup.restore(database, unpack_first_format(tmp_path / "old.db"))
        with database.write() as session:
            policies = session.scalars(select(PolicyRow)).all()
            names = {policy.name for policy in policies}
            for policy in policies:
                policy.tracks = True
                tally = {"revision": 1, "started_at": 0, "seconds": 1, "counts": b"damaged"}
                session.add(TallyRow(id=policy.name, log_id=policy.log_id, **tally))
            log_id = policies[-1].log_id
            session.add(DecisionRow(log_id=log_id, id="old", revision=1, decided_at=0, entry=b""))
        loop = housekeeping.Housekeeping(Settings(data_dir=tmp_path / "data", decision_retention_days=1))
        thread = threading.Thread(target=loop.run)
        thread.start()
        try:
            eventually(is_expired_decision_gone)
        finally:
            loop.stopping.set()
            thread.join()
    assert len(names) > 1
    assert set(tracked) == names

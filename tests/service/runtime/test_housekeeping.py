"""One task's error does not stop the others."""

import threading

from breakeven_service.core.settings import Settings
from breakeven_service.db.models import DecisionRow, PolicyRow, TallyRow
from breakeven_service.runtime import housekeeping
from tests.support.server import Instance, eventually


def test_one_policys_tracking_error_stops_neither_the_others_tracking_nor_retention(tmp_path, monkeypatch):
    tracked = []

    def track_prior(_, policy):
        tracked.append(policy)
        raise ZeroDivisionError

    def is_expired_decision_gone():
        with database.read() as session:
            return session.get(DecisionRow, (2, "old")) is None

    monkeypatch.setattr("breakeven_service.features.traffic.operations.track_prior", track_prior)
    monkeypatch.setattr(housekeeping, "_MIN_PAUSE_SECONDS", 0.01)
    with Instance(tmp_path).database() as database:
        with database.write() as session:
            for log_id, name in enumerate(["a", "b"], start=1):
                session.add(PolicyRow(name=name, revision=1, tracks=True, log_id=log_id, secret=""))
                session.add(TallyRow(id=name, log_id=log_id, revision=1, started_at=0, seconds=1, counts=b"damaged"))
            session.add(DecisionRow(log_id=2, id="old", revision=1, decided_at=0, entry=b""))
        loop = housekeeping.Housekeeping(Settings(data_dir=tmp_path / "data", decision_retention_days=1))
        thread = threading.Thread(target=loop.run)
        thread.start()
        try:
            eventually(is_expired_decision_gone)
        finally:
            loop.stopping.set()
            thread.join()
    assert set(tracked) == {"a", "b"}

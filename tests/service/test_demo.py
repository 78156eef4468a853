"""The demo's parts. `.ci/installed` runs the whole of it."""

from contextlib import closing
from datetime import datetime

from breakeven_service.core.settings import Settings
from breakeven_service.demo.background import open_database
from breakeven_service.demo.payments import make_payments


def test_the_payments_are_seeded_in_time_order_and_seldom_fraud():
    payments = make_payments(start=datetime(2026, 3, 2), days=30, cards=100)
    assert payments.equals(make_payments(start=datetime(2026, 3, 2), days=30, cards=100))
    assert payments["time"].is_sorted() and payments["payment_id"].is_unique().all()
    assert 0.01 < payments["fraud"].mean() < 0.06


def test_it_dates_decisions_in_its_own_database_and_never_in_a_configured_one(tmp_path, monkeypatch):
    monkeypatch.setenv("BREAKEVEN_DATABASE_URL", f"sqlite:///{tmp_path}/configured.db")
    (tmp_path / "demo").mkdir()
    with closing(open_database(Settings(data_dir=tmp_path))) as database:
        assert database.file.parent == tmp_path.resolve() / "demo"

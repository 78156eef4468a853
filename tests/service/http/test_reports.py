"""Reports take turns, never hold scoring up, and stop when their callers hang up."""

import time
from contextlib import ExitStack
from select import select

import pytest
from sqlalchemy import text, true

from breakeven_service.features.decisions import export
from breakeven_service.features.decisions.log import DecisionLog
from breakeven_service.features.evaluation import operations as evaluation
from breakeven_service.features.monitor import operations as monitor
from breakeven_service.http.reports import MAX_OPEN_REPORTS, REPORTS_AT_ONCE
from tests.support.faults import begin, decide, status_on
from tests.support.loans import ok
from tests.support.server import eventually

MONITOR = "/v1/policies/logged/monitor"
ENDLESS_QUERY = text("WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT count(*) FROM r")


class Watched:
    """Stands in for a report's operation: does `work` in a read, and counts its starts and ends."""

    def __init__(self, work):
        self.work = work
        self.started = []
        self.ended = []

    def __call__(self, database, *_, **__):
        try:
            with database.read() as session:
                self.started.append(True)
                self.work(session)
        finally:
            self.ended.append(True)


def run_one_endless_statement(session):
    session.execute(ENDLESS_QUERY)


def run_statements_without_end(session):
    while True:
        session.execute(text("SELECT 1"))
        time.sleep(0.01)


def stream_without_end(session):
    for _ in DecisionLog(session, "logged").read_chunks(true(), with_records=True):
        run_statements_without_end(session)


@pytest.mark.parametrize(
    ("module", "operation", "method", "path", "work"),
    [
        (monitor, "monitor_policy", "GET", MONITOR, run_one_endless_statement),
        (evaluation, "evaluate_policy", "POST", "/v1/policies/logged/evaluation", run_statements_without_end),
        (export, "export_decisions", "GET", "/v1/policies/logged/decisions.csv", stream_without_end),
    ],
)
@pytest.mark.parametrize("pipelined", [b"", b"GET /healthz HTTP/1.1\r\n\r\n"])
def test_a_read_stops_when_its_caller_hangs_up(
    served, monkeypatch, caplog, module, operation, method, path, work, pipelined
):
    watched = Watched(work)
    monkeypatch.setattr(module, operation, watched)
    with begin(served, method, path, body=pipelined):
        eventually(lambda: watched.started)
    eventually(lambda: watched.ended)
    ok(served.get("/v1/policies/logged"))
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


def test_reports_take_turns_and_leave_room_for_a_change(served, monkeypatch):
    watched = Watched(run_statements_without_end)
    monkeypatch.setattr(monitor, "monitor_policy", watched)
    with ExitStack() as stack:
        calls = [stack.enter_context(begin(served, "GET", MONITOR)) for _ in range(MAX_OPEN_REPORTS + 1)]
        [refused], _, _ = select(calls, [], [], 30)
        assert status_on(refused) == 429
        eventually(lambda: len(watched.started) == REPORTS_AT_ONCE)

        changed = ok(served.patch("/v1/policies/plain", json={"costs": {"ratio": 9}}))
        assert ok(decide(served, "plain"))["revision"] == changed["revision"]
        assert len(watched.started) == REPORTS_AT_ONCE
        assert watched.ended == []
    monkeypatch.undo()
    eventually(lambda: served.get(MONITOR).is_success)
    eventually(lambda: len(watched.ended) >= len(watched.started))


def test_a_policy_loads_while_the_routes_have_no_connection_left(served):
    ok(served.put("/v1/policies/new", json={"model": "m", "costs": {"ratio": 2}}), 201)
    with ExitStack() as stack:
        for _ in range(15):
            stack.enter_context(served.app.state.database.read())
        assert served.app.state.database.engine.pool.checkedout() == 15
        ok(decide(served, "new"))

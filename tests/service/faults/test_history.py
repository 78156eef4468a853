"""A history holds every answered record once, whatever is killed, restored or out of reach."""

import itertools
import os
import signal
from contextlib import suppress

import httpx2
import pytest

from tests.support.cards import TRAINING, payment
from tests.support.faults import looping, scale
from tests.support.history_checks import entity, live, probabilities
from tests.support.loans import ok, problem, score, upload
from tests.support.server import Instance, eventually


def import_cards(api, source):
    return ok(
        api.post("/v1/models/cards/imports", content=source.get("/v1/models/cards/versions/1/export").content), 201
    )


def test_kills_lose_no_answered_record_and_a_backup_carries_them(instance, api, cards, tmp_path):
    numbers = itertools.count()
    sent = []
    answered = []

    def send():
        sent.append(batch := [payment(f"{next(numbers)}-{each}", each) for each in range(5)])
        with suppress(httpx2.TransportError):
            answered.append(score(server, "p", batch))

    server = instance.serve("--no-jobs")
    upload(server, "cards", TRAINING)
    import_cards(server, api)
    live(server, "p")
    for _ in range(scale(1, 40)):
        enough = len(answered) + 30
        with looping(send, send, send):
            eventually(lambda enough=enough: len(answered) > enough)
            os.killpg(server.process.pid, signal.SIGKILL)
        server = instance.serve("--no-jobs")
        stored = len(server.get("/v1/policies/p/decisions.csv").text.splitlines()) - 1
        assert entity(server, "p", "card", "new card")["records"] == stored >= 5 * len(answered)
    score(server, "p", [record for batch in sent for record in batch])
    assert entity(server, "p", "card", "new card")["records"] == 5 * len(sent)

    assert instance.command("backup", str(tmp_path / "backup")).returncode == 0
    assert b"new card" not in (tmp_path / "backup").read_bytes()
    (tmp_path / "restored").mkdir()
    with Instance(tmp_path / "restored") as restored:
        assert restored.command("restore", str(tmp_path / "backup")).returncode == 0
        probe = [payment("probe", 6)]
        assert probabilities(restored.serve("--no-jobs"), "p", probe) == probabilities(server, "p", probe)


@pytest.mark.sqlite_only
def test_a_policy_says_when_it_knows_no_past(instance, api, cards):
    server = instance.serve("--no-jobs")
    import_cards(server, api)
    warnings = ok(server.get(live(server, "strict")))["warning_details"]
    assert "history_is_empty" in [warning["code"] for warning in warnings]
    live(server, "lenient", on_store_failure="answer")
    with instance.database() as database, database.write() as session:
        session.connection().exec_driver_sql("DROP TABLE history_entities")
    problem(server.post("/v1/policies/strict/score", json={"records": [payment(1, 1)]}), 503, "decision_not_stored")
    answer = score(server, "lenient", [payment(1, 1), payment(1, 1)])
    assert [warning["code"] for warning in answer["warning_details"]] == ["history_unavailable"]
    assert [(result["stored"], result["replayed"]) for result in answer["results"]] == [(False, False), (False, True)]

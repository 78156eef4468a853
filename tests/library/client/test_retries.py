"""Against a stand-in server, which fails in a set order."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from breakeven import Client, errors
from tests.support.server import free_port

CALLS = {
    "read": lambda policy: policy.get(),
    "score": lambda policy: policy.score([{}]),
    "write": lambda policy: policy.rollback(1),
    "delete": lambda policy: policy.delete() or {},
}
JOBS = {
    "train": lambda client: client.train("m", dataset="d"),
    "import": lambda client: client.model("m").import_file(b"trees", dataset="d", target="y"),
    "compare": lambda client: client.strategies.compare(dataset="d", target="y", costs={"ratio": 9}),
    "train the winner": lambda client: client.strategies.train("c", "m"),
    "rare cases": lambda client: client.rare.report("m", version=1),
    "associations": lambda client: client.rare.associations(dataset="d"),
    "label queue": lambda client: client.labelling.queue("p", dataset="d"),
    "discover": lambda client: client.labelling.discover(dataset="d"),
    "learning curves": lambda client: client.labelling.learning_curves(dataset="d"),
}
STARTS = {
    "train": lambda client: client.start_training("m", dataset="d"),
    "compare": lambda client: client.strategies.start_comparison(dataset="d", target="y", costs={"ratio": 9}),
}
RESULT = {"rows": 7, "warnings": []}
ANSWERS = {
    "refusal": (503, json.dumps({"status": 503, "code": "database_unavailable", "detail": "Later."})),
    "overload": (429, json.dumps({"status": 429, "code": "too_many_requests", "detail": "Later."})),
    "proxy": (504, "<html>"),
    "bug": (500, json.dumps({"status": 500, "code": "internal_error", "detail": "Failed."})),
    "fine": (200, "{}"),
    "queued": (202, json.dumps({"id": "j"})),
    "succeeded": (200, json.dumps({"state": "succeeded", "stage": "", "error": None, "result": RESULT})),
    "result": (200, json.dumps(RESULT)),
}


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.keys.append(self.headers["Idempotency-Key"])
        if (turn := self.server.turns.pop(0)) != "silence":
            self.send_response_only(ANSWERS[turn][0])
            self.send_header("Retry-After", "2")
            self.end_headers()
            self.wfile.write(ANSWERS[turn][1].encode())

    do_POST = do_PUT = do_DELETE = do_GET


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("breakeven.client.transport.sleep", taken.append)
    return taken


@pytest.fixture(scope="module")
def stand_in():
    with HTTPServer(("127.0.0.1", 0), StandIn) as server, Client(f"http://127.0.0.1:{server.server_port}") as client:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server, client
        server.shutdown()


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("failure", "repeated"),
    [
        ("overload", CALLS),
        ("refusal", {"read", "score", "write"}),
        ("proxy", {"read", "write"}),
        ("silence", {"read", "write"}),
        ("bug", ()),
    ],
)
def test_only_what_is_safe_is_sent_again(stand_in, pauses, call, failure, repeated):
    server, client = stand_in
    policy = client.policy("any")
    server.turns = [failure, "fine"]
    server.keys = []
    if call in repeated:
        assert CALLS[call](policy) == {}
        assert failure == "silence" or pauses == [2]
        assert server.keys[0] == server.keys[1] and bool(server.keys[0]) == (call == "write")
    else:
        with pytest.raises(errors.Failure if failure == "bug" else errors.Unavailable):
            CALLS[call](policy)
        assert server.turns == ["fine"]


@pytest.mark.parametrize("kind", JOBS)
@pytest.mark.parametrize("turns", [("queued", "succeeded"), ("result",)], ids=["still running", "ended meanwhile"])
def test_a_job_is_started_again_under_the_same_key(stand_in, pauses, kind, turns):
    server, client = stand_in
    server.turns = ["silence", "proxy", *turns]
    server.keys = []
    assert JOBS[kind](client) == RESULT
    assert server.turns == []
    assert server.keys[0] is not None and server.keys[:3] == [server.keys[0]] * 3


@pytest.mark.parametrize("kind", STARTS)
def test_each_job_that_is_only_started_has_a_key_of_its_own(stand_in, pauses, kind):
    server, client = stand_in
    server.turns = ["silence", "queued", "queued"]
    server.keys = []
    assert STARTS[kind](client) == STARTS[kind](client) == {"id": "j"}
    first, retry, second = server.keys
    assert first is not None and first == retry != second


def test_an_upload_is_sent_again_under_the_same_key(stand_in, pauses):
    server, client = stand_in
    server.turns = ["silence", "fine"]
    server.keys = []
    client.upload("any", b"a,b\n1,2\n")
    first, retry = server.keys
    assert first is not None and first == retry


def test_a_request_that_never_left_is_tried_again_a_few_times(pauses):
    with Client(f"http://127.0.0.1:{free_port()}", retries=2) as client, pytest.raises(errors.Unavailable) as caught:
        CALLS["write"](client.policy("any"))
    assert caught.value.code == "unreachable" and len(pauses) == 2


@pytest.mark.parametrize("stated", [{"url": "http://me:secret@127.0.0.1"}, {"key": "secret\nkey"}])
def test_a_secret_is_never_quoted(stated):
    with pytest.raises(errors.BreakevenError) as caught:
        Client(**stated)
    assert "secret" not in str(caught.value)

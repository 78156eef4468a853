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
ANSWERS = {
    "refusal": (503, json.dumps({"status": 503, "code": "database_unavailable", "detail": "Later."})),
    "overload": (429, json.dumps({"status": 429, "code": "too_many_requests", "detail": "Later."})),
    "proxy": (504, "<html>"),
    "bug": (500, json.dumps({"status": 500, "code": "internal_error", "detail": "Failed."})),
    "fine": (200, "{}"),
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

    do_POST = do_DELETE = do_GET


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("breakeven.client.transport.sleep", taken.append)
    return taken


@pytest.fixture(scope="module")
def stand_in():
    with HTTPServer(("127.0.0.1", 0), StandIn) as server, Client(f"http://127.0.0.1:{server.server_port}") as client:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server, client.policy("any")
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
    server, policy = stand_in
    server.turns, server.keys = [failure, "fine"], []
    if call in repeated:
        assert CALLS[call](policy) == {}
        assert failure == "silence" or pauses == [2]
        assert server.keys[0] == server.keys[1] and bool(server.keys[0]) == (call == "write")
    else:
        with pytest.raises(errors.Failure if failure == "bug" else errors.Unavailable):
            CALLS[call](policy)
        assert server.turns == ["fine"]


def test_a_request_that_never_left_is_tried_again_a_few_times(pauses):
    with Client(f"http://127.0.0.1:{free_port()}", retries=2) as client, pytest.raises(errors.Unavailable) as caught:
        CALLS["write"](client.policy("any"))
    assert caught.value.code == "unreachable" and len(pauses) == 2


@pytest.mark.parametrize("stated", [{"url": "http://me:secret@127.0.0.1"}, {"key": "secret\nkey"}])
def test_a_secret_is_never_quoted(stated):
    with pytest.raises(errors.BreakevenError) as caught:
        Client(**stated)
    assert "secret" not in str(caught.value)

"""HTTP/1.1 on the wire: offers of other protocols, bodies that arrive in pieces, and pipelining."""

import json
import signal
import socket
from contextlib import ExitStack
from http.client import parse_headers

import pytest

from tests.support.faults import RECORD, begin, status_on, with_policies
from tests.support.server import Instance

SCORE = "/v1/policies/plain/score"
# As Java's HttpClient and `curl --http2` send it, and as nginx does when it is set up for WebSockets.
H2C = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABkAAQAoAAAAAIAAAAA"]
OFFERS = [H2C, ["Connection: upgrade", "Upgrade: websocket"], ["Upgrade: TLS/1.2", "Upgrade: h2c"], []]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("protocol")) as instance:
        yield with_policies(instance.serve("--no-jobs"))
        assert "Traceback" not in instance.log.read_text()


@pytest.fixture
def connection(server):
    with socket.create_connection((server.base_url.host, server.base_url.port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield connection


def records(count):
    return json.dumps({"records": [RECORD] * count}).encode()


def request(path, body, headers, *, chunked=False, method="POST"):
    framing = f"Content-Length: {len(body)}"
    if chunked:
        framing = "Transfer-Encoding: chunked"
        body = b"1\r\n%b\r\n%x\r\n%b\r\n0\r\n\r\n" % (body[:1], len(body) - 1, body[1:])
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: localhost", *headers, framing, "", ""]).encode() + body


def read_answer(file):
    status_line = file.readline()
    body = file.read(int(parse_headers(file)["Content-Length"]))
    assert status_line == b"HTTP/1.1 200 OK\r\n", body
    return json.loads(body)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("offer", OFFERS)
def test_pipelined_requests_keep_their_bodies_whatever_they_offer(connection, offer, chunked):
    counts = [1, 2, 2000, 3]
    requests = [request(SCORE, records(count), offer, chunked=chunked) for count in counts]
    requests.append(request("/healthz", b"", offer, method="GET"))
    requests.append(request("/v1/policies/plain", b'{"costs": {"ratio": 7}}', offer, chunked=chunked, method="PATCH"))
    connection.sendall(b"".join(requests))
    with connection.makefile("rb") as file:
        assert [len(read_answer(file)["results"]) for _ in counts] == counts
        assert read_answer(file) == {"status": "ok"}
        assert read_answer(file)["costs"] == {"ratio": 7}


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("offer", [H2C, []])
def test_a_body_follows_100_continue(connection, offer, chunked):
    whole = request(SCORE, records(2), [*offer, "Expect: 100-continue"], chunked=chunked)
    head, blank_line, body = whole.partition(b"\r\n\r\n")
    connection.sendall(head + blank_line)
    with connection.makefile("rb") as file:
        assert file.readline() + file.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert len(read_answer(file)["results"]) == 2


def test_a_request_may_be_cut_anywhere(server, connection):
    whole = request(SCORE, records(1), H2C, chunked=True)
    with connection.makefile("rb") as file:
        for cut in range(1, len(whole)):
            connection.sendall(whole[:cut])
            server.get("/healthz")  # meanwhile the server reads the first part
            connection.sendall(whole[cut:])
            assert len(read_answer(file)["results"]) == 1


def test_an_offer_on_a_connection_that_is_to_close(connection):
    connection.sendall(request(SCORE, records(2), ["Connection: close, upgrade", "Upgrade: h2c"]))
    with connection.makefile("rb") as file:
        assert len(read_answer(file)["results"]) == 2
        assert file.read() == b""


def test_a_body_is_never_taken_for_a_request(connection):
    inner = request("/v1/policies/logged", b"", [], method="DELETE")
    connection.sendall(request("/healthz", inner, H2C, method="GET") + request(SCORE, records(1), []))
    with connection.makefile("rb") as file:
        assert read_answer(file) == {"status": "ok"}
        assert len(read_answer(file)["results"]) == 1


def test_trailers_are_not_headers(connection):
    whole = request(SCORE, records(1), [], chunked=True)
    connection.sendall(whole.removesuffix(b"\r\n") + b"Content-Type: text/csv\r\n\r\n")
    with connection.makefile("rb") as file:
        assert len(read_answer(file)["results"]) == 1


def test_a_tunnel_and_a_broken_body_are_refused(server):
    assert status_on(begin(server, "CONNECT", "/healthz")) == 400
    assert status_on(begin(server, "POST", SCORE, *H2C, "Transfer-Encoding: chunked", body=b"no size\r\n")) == 400


def test_a_refusal_on_a_connection_that_is_to_close_lets_the_body_arrive(connection):
    """nginx sends such requests by default, and answers 502 if it cannot send all of one."""
    whole = request("/v1/policies/absent/score", b" " * 20_000_000, ["Connection: close"])
    connection.sendall(whole[:1000])
    with connection.makefile("rb") as file:
        assert b"policy_not_found" in file.read()
    connection.sendall(whole[1000:])


def test_a_refusal_in_place_of_100_continue_ends_the_connection(connection):
    body = records(1)
    connection.sendall(request("/v1/policies/absent/score", body, ["Expect: 100-continue"]).removesuffix(body))
    with connection.makefile("rb") as file:
        assert file.readline() == b"HTTP/1.1 404 Not Found\r\n"
        assert parse_headers(file)["Connection"] == "close"
        assert json.loads(file.read())["code"] == "policy_not_found"


def test_requests_that_arrive_together_each_get_their_own_answer(server):
    bodies = [{"records": [RECORD | {"risk": number / 10}] * (1 + number % 3)} for number in range(24)]
    expected = [server.post(SCORE, json=body).json() for body in bodies]
    with ExitStack() as stack:
        address = (server.base_url.host, server.base_url.port)
        connections = [stack.enter_context(socket.create_connection(address, timeout=30)) for _ in bodies]
        server.process.send_signal(signal.SIGSTOP)  # so that it finds them all in one turn of its loop
        for connection, body in zip(connections, bodies, strict=True):
            connection.sendall(request(SCORE, json.dumps(body).encode(), []))
        server.process.send_signal(signal.SIGCONT)
        assert [read_answer(stack.enter_context(each.makefile("rb"))) for each in connections] == expected

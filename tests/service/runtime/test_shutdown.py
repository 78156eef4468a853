"""What a request that is still open is told when the server stops."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.support.loans import loans, ok, problem, upload
from tests.support.server import Instance, eventually


def test_requests_that_outlast_the_server_get_a_problem(tmp_path):
    with Instance(tmp_path, send_timeout_seconds=120) as instance, ThreadPoolExecutor(1) as threads:
        api = instance.serve("--no-jobs")
        upload(api, "loans", loans())
        training = {"dataset": "loans", "target": "defaulted"}
        waiting = threads.submit(api.post, "/v1/models/loans/versions?wait=true", json=training)
        with socket.create_connection(("127.0.0.1", api.base_url.port)) as half_sent:
            half_sent.sendall(b"PUT /v1/datasets/d HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\na,y\n")
            [job] = eventually(lambda: ok(api.get("/v1/jobs"))["items"])
            api.process.send_signal(signal.SIGTERM)
            problem(waiting.result(), 503, "server_stopping")
            assert waiting.result().json()["parts"] == {"job": job["id"]}
            answer = half_sent.makefile("rb").read()
        assert answer.startswith(b"HTTP/1.1 503") and b'"code":"server_stopping"' in answer

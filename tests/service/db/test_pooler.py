"""The service behind PgBouncer in transaction mode, where each transaction may get another session."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from tests.support import postgres
from tests.support.faults import decide, with_policies
from tests.support.loans import ok
from tests.support.server import Instance, eventually, free_port

CONFIG = """
[databases]
* = host=127.0.0.1 port={server_port} user=tests
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def pooled_database():
    with closing(postgres.Postgres()) as server:
        port = free_port()
        config = server.folder / "pgbouncer.ini"
        config.write_text(CONFIG.format(server_port=server.port, port=port))
        with subprocess.Popen([postgres.PGBOUNCER, "-q", config], user=server.user) as pooler:
            try:
                eventually(lambda: is_listening(port))
                yield server.new_database().replace(f":{server.port}/", f":{port}/")
            finally:
                pooler.kill()


def test_no_request_fails_behind_a_pooler(tmp_path):
    with pooled_database() as url, Instance(tmp_path, url) as instance:
        api = with_policies(instance.serve())

        def use(number):
            assert ok(decide(api, "logged", ref=number))["results"][0]["stored"]
            assert ok(api.get(f"/v1/policies/logged/decisions/{number}"))["id"] == str(number)
            ok(api.get("/v1/policies/plain"))

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(use, range(80)))
        assert "prepared statement" not in instance.log.read_text()

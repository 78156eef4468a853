"""Too much, too slow or too many is refused quickly, by a server that may not take more memory than it has."""

import gzip
import json
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from select import select

import polars as pl
import psutil
import pytest
from sqlalchemy import true

from breakeven.tables.write import write_table
from breakeven_service.features.decisions.log import DecisionLog
from breakeven_service.features.scoring.decoding import MAX_BAD_ROWS
from breakeven_service.runtime.protocol import MAX_CONNECTIONS
from tests.support.faults import RECORD, begin, decide, on_any_worker, scale, status_on, with_policies
from tests.support.loans import loans, ok, problem, put, upload
from tests.support.server import Instance, eventually

SCORE = "/v1/policies/plain/score"
TRAINING = {"dataset": "loans", "target": "defaulted", "effort": "fast"}
SMALL = {"max_upload_mb": 4, "max_score_json_mb": 2, "max_score_table_mb": 4, "max_large_requests": 4}


@pytest.fixture(scope="module")
def small(tmp_path_factory, new_database):
    settings = SMALL | {"send_timeout_seconds": 1.5, "max_queued_jobs": 2}
    with Instance(tmp_path_factory.mktemp("limits"), new_database(), **settings) as instance:
        api = with_policies(instance.serve("--no-jobs"))
        upload(api, "loans", loans())
        assert api.post(SCORE, content=write_table(pl.DataFrame([RECORD]), "parquet")).is_success
        cap = psutil.Process(api.process.pid).memory_info().data + 2**29
        resource.prlimit(api.process.pid, resource.RLIMIT_DATA, (cap, cap))
        api.instance = instance
        yield api
        assert ok(decide(api, "plain")) and "Unexpected" not in instance.log.read_text()


@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", SCORE), ("POST", "/v2/models/plain/infer"), ("PUT", "/v1/datasets/x"), ("PATCH", "/v1/policies/plain")],
)
def test_an_endless_chunked_body_is_cut_off(small, method, path):
    connection = begin(small, method, path, "Transfer-Encoding: chunked")
    sent = 0
    while not select([connection], [], [], 0)[0]:
        connection.sendall(b"10000\r\n" + b" " * 2**16 + b"\r\n")
        assert (sent := sent + 2**16) < 2**29
    assert status_on(connection) == status_on(begin(small, method, path, f"Content-Length: {2**40}")) == 413


def test_what_is_small_and_unpacks_or_nests_without_end_is_refused(small):
    def refused(status, method, path, content, **headers):
        assert small.request(method, path, content=content, headers=headers).status_code == status

    for method, path in (("PUT", "/v1/datasets/x"), ("POST", SCORE)):
        refused(413, method, path, gzip.compress(b"1\n" * 2**23, 1) * 32)
        refused(413, method, path, ",".join(map(str, range(2001))) + "\n")
    refused(413, "POST", SCORE, write_table(pl.DataFrame({"risk": pl.zeros(3_000_000, eager=True)}), "parquet"))
    for method, path in (("POST", SCORE), ("PATCH", "/v1/policies/plain"), ("PUT", "/v1/datasets/x")):
        refused(422, method, path, '{"records": [{"risk": ' + "[" * 500_000)
    refused(400, "POST", "/v2/models/plain/infer", '{"inputs": [{"data": ' + "[" * 500_000)
    connection = socket.create_connection((small.base_url.host, small.base_url.port))
    with suppress(OSError):
        connection.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * 2**17)
    assert status_on(connection) == 431


def test_slow_senders_hold_nothing_and_are_sent_away(small):
    bodies = [begin(small, "POST", SCORE, "Content-Length: 1000000", body=b"{") for _ in range(scale(30, 500))]
    heads = [socket.create_connection((small.base_url.host, small.base_url.port), timeout=30) for _ in range(30)]
    for connection in heads:
        connection.sendall(b"POST /v1/")
    ok(small.post(SCORE, json={"records": [RECORD] * 5000}))
    while dripping := [each for each in (heads[0], bodies[0]) if not select([each], [], [], 0.1)[0]]:
        for connection in dripping:
            with suppress(OSError):
                connection.sendall(b"a")
    assert {status_on(connection) for connection in bodies + heads} == {408}


def test_idle_connections_keep_nobody_out_and_pipelining_has_an_end(small):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    address = (small.base_url.host, small.base_url.port)
    server = psutil.Process(small.process.pid)
    with ExitStack() as idle, on_any_worker(small) as api:
        for _ in range(MAX_CONNECTIONS + 50):
            idle.enter_context(socket.create_connection(address))
        eventually(lambda: decide(api, "plain").is_success and server.num_fds() < MAX_CONNECTIONS + 50)
    with socket.create_connection(address, timeout=30) as flood, pytest.raises(ConnectionError):
        while True:
            flood.sendall(b"GET /metrics HTTP/1.1\r\n\r\n" * 5000)


def test_overload_is_shed_and_single_records_go_on(small):
    body = json.dumps({"records": [RECORD] * 20_000}).encode()
    with on_any_worker(small) as api, ThreadPoolExecutor(32) as threads:
        batches = [threads.submit(api.post, SCORE, content=body) for _ in range(scale(64, 3000))]
        while not batches[-1].done():
            ok(decide(api, "plain"))
        answers = [each.result() for each in batches]
    shed = [each for each in answers if each.status_code != 200]
    assert 0 < len(shed) < len(answers) and all(problem(each, 429) and each.headers["Retry-After"] for each in shed)
    ok(small.post(SCORE, content=body))


def test_a_reader_that_never_reads_gives_up_its_place(small):
    body = ("risk,amount,country,day\n" + "1,2,DE,2026-01-01\n" * 200_000).encode()
    with begin(small, "POST", SCORE, f"Content-Length: {len(body)}", body=body) as deaf:
        deaf.recv(1)
        eventually(lambda: small.post(SCORE, content=body).is_success)


def test_the_queue_has_a_limit_and_a_job_has_its_own(small):
    def start():
        return small.post("/v1/models/loans/versions", json=TRAINING)

    instance = small.instance
    for limit, value, code in (("job_memory_mb", 40, "out_of_memory"), ("job_timeout_seconds", 0.2, "out_of_time")):
        jobs = [start().headers["Location"] for _ in range(2)]
        problem(start(), 429, "too_many_jobs")
        instance.settings[limit] = value
        worker = instance.spawn("worker")
        del instance.settings[limit]
        for job in jobs:
            failed = eventually(lambda job=job: (found := ok(small.get(job)))["state"] == "failed" and found)
            assert (failed["error"]["code"], failed["attempts"]) == (code, 1) and limit.upper() in failed["error"][
                "detail"
            ]
        time.sleep(0.1)
        assert worker.poll() is None
        worker.terminate()
        worker.wait()
    problem(small.get("/v1/models/loans"), 404)


def wide_csv(rows, name_length):
    """The model's fields and an id, and then empty columns up to the most that a table may have."""
    names = [f"c{number}".ljust(name_length, "x") for number in range(1990)]
    lines = [f"1,2,DE,2026-01-01,r{row}" + "," * len(names) for row in range(rows)]
    return gzip.compress("\n".join([",".join([*RECORD, "ref", *names]), *lines]).encode())


def test_long_column_names_are_not_repeated_without_end(small):
    body = wide_csv(rows=200, name_length=300)
    lines = {"Content-Type": "application/x-ndjson"}
    problem(small.post(f"{SCORE}?keep=*", content=body, headers=lines), 413, "answer_too_large")
    problem(small.post("/v1/policies/logged/score", content=body), 413, "answer_too_large")
    problem(small.get("/v1/policies/logged/decisions/r0"), 404)

    assert small.post(f"{SCORE}?keep=*", content=body).text.count("\n") == 201  # CSV has each name once
    assert small.post(f"{SCORE}?keep=*", content=wide_csv(200, 30), headers=lines).text.count("\n") == 200


def test_long_names_of_actions_and_tensors_are_not_repeated_without_end(small):
    actions = {f"{number}".ljust(100, "\U0001f4b3"): {"legit": number, "fraud": 20 - number} for number in range(20)}
    put(small, "wordy", model="m", costs={"actions": actions}, absent_is_missing=True)
    empty_records = json.dumps({"records": [{}] * 20_000})
    problem(small.post("/v1/policies/wordy/score?explain=true", content=empty_records), 413, "answer_too_large")
    assert len(ok(small.post("/v1/policies/wordy/score", content=empty_records))["results"]) == 20_000

    columns = {name: [value] * 4000 for name, value in (RECORD | {"x" * 100_000: 1}).items()}
    columns["ref"] = [f"t{row}" for row in range(4000)]
    inputs = [{"name": name, "shape": [4000], "datatype": "BYTES", "data": data} for name, data in columns.items()]
    assert ok(small.post("/v2/models/logged/infer", json={"inputs": inputs}), 413)["code"] == "answer_too_large"
    inputs[0]["data"][-1] = "no number"  # which takes the way of JSON records
    assert "3999" in ok(small.post("/v2/models/plain/infer", json={"inputs": inputs}), 400)["error"]


def test_an_answer_reports_only_so_many_bad_rows(small):
    body = gzip.compress(b"risk,amount,country,day\n" + b"x,x,x,x\n" * (MAX_BAD_ROWS + 1))
    refusal = problem(small.post(f"{SCORE}?on_error=report", content=body), 413, "too_many_bad_rows")
    assert '"x"' in refusal["cause"]


def test_long_kept_records_are_listed_and_exported_a_few_at_a_time(small):
    put(small, "bulky", model="m", costs={"ratio": 1}, id_field="ref", keep_records=True)
    notes = {f"{number:02}": str(number % 10) * (2**20 if number % 2 else 10) for number in range(24)}
    for ref, note in notes.items():
        ok(decide(small, "bulky", ref=ref, note=note))

    pages = [ok(small.get("/v1/policies/bulky/decisions?limit=1000"))]
    while pages[-1]["next"]:
        pages.append(ok(small.get("/v1/policies/bulky/decisions", params={"limit": 1000, "cursor": pages[-1]["next"]})))
    assert [len(page["items"]) for page in pages] == [8, 8, 8]
    assert {item["id"]: item["record"]["note"] for page in pages for item in page["items"]} == notes

    exported = pl.read_parquet(small.get("/v1/policies/bulky/decisions.parquet").content)
    assert [json.loads(record)["note"] for record in exported["record"]] == list(notes.values())
    with small.instance.database() as database, database.read() as session:
        chunks = DecisionLog(session, "bulky").read_chunks(true(), with_records=True)
        assert [len(chunk.rows) for chunk in chunks] == [15, 9]

"""Closed-loop load from wrk: how many records a second an endpoint scores."""

import json
import secrets
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from http.client import HTTPResponse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.speed.agreement import Check
from benchmarks.speed.processes import CLIENT_CORE, HOST, BenchmarkError, Server, output_of, pinned

NEW_ID = "@" * 16  # stands for random text that is new in each request, here and in replay.lua


@dataclass(frozen=True)
class Timing:
    """How long one measurement lasts, and how many are made of each figure."""

    seconds: int
    repeats: int


@dataclass(frozen=True)
class Format:
    """How records become a body, and how an answer becomes probabilities."""

    name: str
    content_type: str
    encode: Callable[[pl.DataFrame], bytes]
    decode: Callable[[bytes], Sequence[float]]


def json_format(body: Callable[[pl.DataFrame], object], decode: Callable[[bytes], Sequence[float]]) -> Format:
    def encode(records: pl.DataFrame) -> bytes:
        return json.dumps(body(records), separators=(",", ":")).encode()

    return Format("JSON", "application/json", encode, decode)


@dataclass(frozen=True)
class Endpoint:
    """Where a contender scores. Requests go to the `paths` in turn."""

    contender: str
    server: Server
    paths: Sequence[str]
    records: pl.DataFrame
    check: Check
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Load:
    """Requests of one size and format to one endpoint."""

    endpoint: Endpoint
    format: Format
    size: int
    connections: int | None = None

    @cached_property
    def requests(self) -> list[bytes]:
        """Whole HTTP requests. Small ones vary, or the processor would learn one record's branches."""
        count = max(1, min(1_000, 10_000 // self.size, len(self.endpoint.records) // self.size))
        return [self._request(number) for number in range(count)]

    def _request(self, number: int) -> bytes:
        path = self.endpoint.paths[number % len(self.endpoint.paths)]
        return self.request_with(path, self.format.encode(self.endpoint.records.slice(number * self.size, self.size)))

    def request_with(self, path: str, body: bytes) -> bytes:
        headers = {
            "Host": f"{HOST}:{self.endpoint.server.port}",
            "Content-Type": self.format.content_type,
            "Content-Length": len(body),
            **self.endpoint.headers,
        }
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + body

    def __str__(self) -> str:
        return f"{self.endpoint.contender}, {self.size:,} as {self.format.name}"

    def send(self, request: bytes) -> bytes:
        """Send one of `requests` on a new connection, and return the answer's body."""
        with socket.create_connection((HOST, self.endpoint.server.port), timeout=60) as connection:
            connection.sendall(request.replace(NEW_ID.encode(), secrets.token_hex(8).encode()))
            with HTTPResponse(connection) as response:
                response.begin()
                body = response.read()
        if response.status != 200:
            raise BenchmarkError(f"{self}: answered {response.status} {body[:500]!r}")
        return body

    def milliseconds(self, number: int = 0) -> float:
        """Time one of `requests`, with its connecting."""
        request = self.requests[number]
        started = time.perf_counter()
        self.send(request)
        return 1e3 * (time.perf_counter() - started)

    def verify(self) -> None:
        """Check the answers to the first requests, which also warms the server up."""
        requests = self.requests[: max(1, 200 // self.size)]
        answers = np.concatenate([self.format.decode(self.send(request)) for request in requests])
        if len(answers) != len(requests) * self.size or not self.endpoint.check(answers):
            raise BenchmarkError(f"{self}: wrong answers, starting {answers[:5]}")

    def records_per_second(self, seconds: int) -> float:
        answered, elapsed_seconds = self.run_wrk(self.requests, seconds)
        return answered * self.size / elapsed_seconds

    def run_wrk(self, requests: Sequence[bytes], seconds: int) -> tuple[int, float]:
        """Send the requests in a cycle, and return how many were answered, and in how many seconds."""
        # Enough connections to keep the core busy, but few unfinished requests at the end.
        connections = self.connections or (16 if self.size <= 100 else 2 if self.size <= 1_000 else 1)
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s"]
        script = Path(__file__).with_name("replay.lua")
        url = f"http://{HOST}:{self.endpoint.server.port}"
        with tempfile.NamedTemporaryFile() as file:
            file.writelines(b"%d\n%s" % (len(request), request) for request in requests)
            file.flush()
            printed = output_of(pinned(CLIENT_CORE, ["wrk", *options, "-s", script, url, "--", file.name]))
        self.endpoint.server.settle()
        counts = json.loads(printed.splitlines()[-1])
        if counts["failed"]:
            raise BenchmarkError(f"{self}: {counts['failed']} requests failed")
        if not counts["answered"]:
            raise BenchmarkError(f"{self}: no answer within {seconds} s; raise --seconds")
        return counts["answered"], counts["seconds"]


def compare(loads: Sequence[Load], timing: Timing) -> list[dict]:
    """Verify the loads, then time them in turns, so that drift in the machine's speed falls on all."""
    for load in loads:
        load.verify()
    rounds = []
    for repeat in range(timing.repeats):
        print(f"  round {repeat + 1} of {timing.repeats}", file=sys.stderr)
        rounds.append([load.records_per_second(timing.seconds) for load in loads])
    return [
        {
            "contender": load.endpoint.contender,
            "format": load.format.name,
            "size": load.size,
            "records_per_second": rates,
        }
        for load, rates in zip(loads, zip(*rounds, strict=True), strict=True)
    ]

"""Loads that never send a record twice, since a repeat is answered from the log and an old time is a late record."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from benchmarks.speed import product
from benchmarks.speed.history.payments import Traffic
from benchmarks.speed.load import Load
from benchmarks.speed.processes import CLIENT_CORE, BenchmarkError, on_core

SINGLES_CONNECTIONS = 64

_BATCH_CONNECTIONS = 2  # one batch is made while the other is answered
_MOST_SINGLES_A_SECOND = 40_000
_CHECKED_RECORDS = 200


def _encode_json(records: pl.DataFrame) -> bytes:
    return b'{"records":%b}' % records.write_json().encode()


JSON = replace(product.JSON, encode=_encode_json)


@dataclass(frozen=True, kw_only=True)
class StreamLoad(Load):
    """Sends `traffic`, and not the endpoint's records or check.

    `check` takes the first records and their probabilities. `count_stored` says how many records the history has.
    """

    traffic: Traffic
    check: Callable[[pl.DataFrame, np.ndarray], bool]
    count_stored: Callable[[], int] | None = None

    def verify(self) -> None:
        records = self.traffic.draw(max(self.size, _CHECKED_RECORDS))
        answers = np.concatenate([self._score(part) for part in records.iter_slices(self.size)])
        if len(answers) != len(records) or not self.check(records, answers):
            raise BenchmarkError(f"{self}: wrong answers, starting {answers[:5]}")

    def records_per_second(self, seconds: int) -> float:
        stored_before = self.count_stored() if self.count_stored else 0
        answered, elapsed_seconds = self._send_singles(seconds) if self.size == 1 else self._send_batches(seconds)
        if self.count_stored and self.count_stored() - stored_before < answered:
            raise BenchmarkError(f"{self}: fewer records were remembered than were answered")
        return answered / elapsed_seconds

    def _score(self, records: pl.DataFrame) -> np.ndarray:
        request = self.request_with(self.endpoint.paths[0], self.format.encode(records))
        return np.asarray(self.format.decode(self.send(request)))

    def _send_singles(self, seconds: int) -> tuple[int, float]:
        lines = self.traffic.draw(_MOST_SINGLES_A_SECOND * seconds).write_ndjson().encode().splitlines()
        requests = [self.request_with(self.endpoint.paths[0], b'{"records":[%b]}' % line) for line in lines]
        answered, elapsed_seconds = self.run_wrk(requests, seconds)
        if answered + SINGLES_CONNECTIONS >= len(requests):
            raise BenchmarkError(f"{self}: it answered every record that was made; raise _MOST_SINGLES_A_SECOND")
        return answered, elapsed_seconds

    def _send_batches(self, seconds: int) -> tuple[int, float]:
        drawing = threading.Lock()
        started = time.perf_counter()

        def send_until_the_end(_connection: int) -> int:
            answered = 0
            while time.perf_counter() - started < seconds:
                with drawing:
                    body = self.format.encode(self.traffic.draw(self.size))
                self.send(self.request_with(self.endpoint.paths[0], body))
                answered += self.size
            return answered

        with on_core(CLIENT_CORE), ThreadPoolExecutor(_BATCH_CONNECTIONS) as pool:
            answered = sum(pool.map(send_until_the_end, range(_BATCH_CONNECTIONS)))
        elapsed_seconds = time.perf_counter() - started
        self.endpoint.server.settle()
        return answered, elapsed_seconds

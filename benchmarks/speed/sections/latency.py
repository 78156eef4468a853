"""Latency of single records at half load: idle, beside large batches, and beside training."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

import numpy as np

from benchmarks.speed import peers, product, workloads
from benchmarks.speed.load import Load, Timing
from benchmarks.speed.paced import latencies_ms
from benchmarks.speed.processes import BenchmarkError
from benchmarks.speed.product import ARROW, DEFAULT_MODEL, JSON, SAME_TREES, Breakeven
from benchmarks.speed.tables import figure, table, under
from benchmarks.speed.workloads import LARGE_BATCH

IDLE = "idle"
BATCHES = "beside large batches"
TRAINING = "beside training"
OURS = (SAME_TREES, DEFAULT_MODEL)
IDLE_LIMIT_MEDIANS = 3
BUSY_LIMIT_MS = 10


def measure(timing: Timing) -> list[dict]:
    runs = defaultdict(list)
    with product.running() as breakeven, peers.fastapi_onnx() as onnx, peers.constant() as constant:
        peer = Load(*onnx, 1)
        control = Load(*constant, 1)
        singles = [Load(breakeven.endpoint(contender), JSON, 1) for contender in OURS]
        batches = [Load(single.endpoint, ARROW, LARGE_BATCH) for single in singles]
        long_fit = workloads.synthesize(numbers=20, categories=0, training_rows=200_000, records=0)
        breakeven.upload("background", long_fit.training)
        for load in (*singles, *batches, peer):
            load.verify()
        for _ in range(timing.repeats):
            for single, batch in zip(singles, batches, strict=True):
                half = single.records_per_second(1) / 2
                name = single.endpoint.contender
                runs[name, IDLE].append(_run(single, half, timing))
                runs[name, BATCHES].append(_run(single, half, timing, beside=batch))
                breakeven.server.settle()
                with _training(breakeven):
                    runs[name, TRAINING].append(_run(single, half, timing))
            runs[control.endpoint.contender, IDLE].append(_run(control, half, timing))
            runs[peer.endpoint.contender, IDLE].append(_run(peer, peer.records_per_second(1) / 2, timing))
    return [{"contender": name, "condition": condition, "runs": r} for (name, condition), r in runs.items()]


def _run(single: Load, per_second: float, timing: Timing, *, beside: Load | None = None) -> dict[str, float]:
    found = latencies_ms(single, per_second=per_second, seconds=timing.seconds, beside=beside)
    p50, p99 = np.percentile(found, [50, 99])
    return {"per_second": per_second, "p50_ms": p50, "p99_ms": p99, "max_ms": found.max()}


@contextmanager
def _training(breakeven: Breakeven) -> Iterator[None]:
    """Keep a training job running, on the server's own core, throughout the block."""
    job = breakeven.train("background", dataset="background", wait=False)
    path = f"/v1/jobs/{job['id']}"

    def wait_while(*states: str) -> None:
        for _ in range(600):
            if breakeven.call("GET", path).json()["state"] not in states:
                return
            time.sleep(0.05)
        raise BenchmarkError(f"The training job stayed {' or '.join(states)}.")

    wait_while("queued")
    time.sleep(1.5)  # Past its imports, and into the fit.
    yield
    if breakeven.call("GET", path).json()["state"] != "running":
        raise BenchmarkError("The training job ended before the measurement did; lower --seconds.")
    breakeven.call("POST", f"{path}/cancel")
    wait_while("running")
    breakeven.server.settle()


def tables(result: list[dict]) -> dict[str, str]:
    rows = []
    for measured in result:
        runs = measured["runs"]
        rate, p50, p99 = (median(run[key] for run in runs) for key in ("per_second", "p50_ms", "p99_ms"))
        if measured["contender"] not in OURS:
            verdict = f"{figure(p99)} ms, {figure(p99 / p50)}x"
        elif measured["condition"] == IDLE:
            verdict = f"{figure(p99)} ms, {under(p99 / p50, IDLE_LIMIT_MEDIANS, 'x')}"
        else:
            verdict = under(p99, BUSY_LIMIT_MS, " ms")
        worst = max(run["p99_ms"] for run in runs)
        label = f"{measured['contender']}, {measured['condition']}"
        rows.append([label, figure(rate), f"{figure(p50)} ms", verdict, f"{figure(worst)} ms"])
    return {"latency": table(["single records", "requests a second", "p50", "p99", "worst repeat's p99"], rows)}

"""A fresh worker: time to ready, its first requests, and its memory."""

from statistics import median

from benchmarks.speed import product
from benchmarks.speed.load import Load, Timing
from benchmarks.speed.product import ARROW, DEFAULT_MODEL, JSON, SAME_TREES
from benchmarks.speed.tables import figure, table, under
from benchmarks.speed.workloads import LARGE_BATCH

READY_LIMIT_SECONDS = 3
MEMORY_LIMIT_MB = 350


def measure(timing: Timing) -> list[dict[str, float]]:
    # This first start also fills the kernel cache.
    with product.running() as breakeven:
        breakeven.prepare(SAME_TREES)
        breakeven.prepare(DEFAULT_MODEL)
    return [_fresh_worker() for _ in range(timing.repeats)]


def _fresh_worker() -> dict[str, float]:
    with product.running() as breakeven:
        server = breakeven.server
        endpoint = breakeven.endpoint(DEFAULT_MODEL)
        found = {"ready_seconds": server.ready_seconds}
        single = Load(endpoint, JSON, 1)
        found["first_ms"] = single.milliseconds()
        found["second_ms"] = single.milliseconds()
        single.records_per_second(1)
        found["singles_mb"] = server.memory_mb()
        batch = Load(endpoint, ARROW, LARGE_BATCH)
        found["first_batch_ms"] = batch.milliseconds()
        found["second_batch_ms"] = batch.milliseconds()
        batch.records_per_second(1)
        found["batches_mb"] = server.memory_mb()
        return found


def tables(result: list[dict[str, float]]) -> dict[str, str]:
    found = {key: median(run[key] for run in result) for key in result[0]}
    batch = f"{LARGE_BATCH:,} records as Arrow"
    rows = [
        ["from launch to ready, kernels cached", under(found["ready_seconds"], READY_LIMIT_SECONDS, " s")],
        ["first request, 1 record", f"{figure(found['first_ms'])} ms"],
        ["second request", f"{figure(found['second_ms'])} ms"],
        [f"first {batch}", f"{figure(found['first_batch_ms'])} ms"],
        [f"second {batch}", f"{figure(found['second_batch_ms'])} ms"],
        ["resident memory after single records", under(found["singles_mb"], MEMORY_LIMIT_MB, " MB")],
        ["resident memory after those batches too", under(found["batches_mb"], MEMORY_LIMIT_MB, " MB")],
    ]
    return {"footprint": table(["a fresh worker, default model", "median"], rows)}

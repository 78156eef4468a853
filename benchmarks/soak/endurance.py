"""Twenty minutes of every kind of request at once, good and bad, and the server's memory along the way."""

import itertools
import time
from collections import Counter
from statistics import median

import polars as pl
import psutil

from benchmarks.soak.growth import Result
from benchmarks.speed.tables import figure
from breakeven.tables.write import write_table
from tests.support.faults import RECORD, decide, looping, on_any_worker, with_policies
from tests.support.loans import loans, ok, problem, upload

_SPANS = 5


def run(instance, scale: float) -> Result:
    api = with_policies(instance.serve())
    upload(api, "loans", loans())
    instance.clients.append(anew := on_any_worker(api))
    numbers = itertools.count(1)
    calls = Counter()
    table = write_table(pl.DataFrame([RECORD] * 5000), "arrow")

    def singles() -> None:
        for _ in range(20):
            ok(decide(api, "plain", country=f"unseen {next(numbers)}"))
            ok(decide(api, "logged", ref=next(numbers)))
        problem(decide(anew, "plain", risk=f"bad {next(numbers)}"), 422)
        problem(decide(anew, f"absent{next(numbers)}"), 404)
        calls["singles"] += 42
        time.sleep(0.2)

    def batches() -> None:
        ok(api.post("/v1/policies/plain/score", json={"records": [RECORD] * 1000}))
        assert api.post("/v1/policies/plain/score", content=table).is_success
        calls["batches"] += 2
        time.sleep(0.5)

    def control() -> None:
        number = next(numbers)
        ok(
            api.patch(
                "/v1/policies/plain", json={"costs": {"false_positive": 1, "false_negative": f"{number} + amount"}}
            )
        )
        ok(api.put(f"/v1/policies/p{number}", json={"model": "m", "costs": {"ratio": 2}}), 201)
        ok(decide(api, f"p{number}"))
        upload(api, f"d{number}", loans(100))
        ok(api.post(f"/v1/policies/p{number}/preview", json={"prior": 0.1}))
        for path in (f"policies/p{number}", f"datasets/d{number}"):
            ok(api.delete(f"/v1/{path}"), 204)
        assert api.get("/metrics").is_success
        if not calls["control"] % 800:
            ok(
                api.post("/v1/models/x/versions", json={"dataset": "loans", "target": "defaulted", "effort": "fast"}),
                202,
            )
        calls["control"] += 8

    server = psutil.Process(api.process.pid)
    lines = []
    with looping(singles, batches, control):
        for span in range(1, _SPANS + 1):
            seen = [time.sleep(10 * scale) or server.memory_info().rss / 1e6 for _ in range(120 // _SPANS)]
            counts = f"{calls.total():,}", figure(median(seen)), figure(max(seen)), str(server.num_fds())
            lines.append([f"{20 * scale * span / _SPANS:g}", *counts])
    return ["up to minute", "requests", "median memory, MB", "peak, MB", "open files"], lines

"""What formulas, three actions and a cap cost in speed, and how long a preview takes."""

import dataclasses
import time
from statistics import median

from benchmarks.speed import product, workloads
from benchmarks.speed.load import Load, Timing, compare
from benchmarks.speed.product import ARROW, DEFAULT_MODEL, JSON, Breakeven
from benchmarks.speed.tables import against, table, under, with_spread

SHARE_OF_PLAIN = 0.8
PREVIEW_LIMIT_MS = 100
PREVIEW_ROWS = 100_000
_SIZES = [(JSON, 1), (JSON, 1_000), (ARROW, workloads.LARGE_BATCH)]
_AMOUNT = f"100 * abs({workloads.reference().records.columns[0]})"
_ACTIONS = {
    "approve": {"0": 0, "1": _AMOUNT},
    "review": {"0": 2, "1": 2},
    "block": {"0": f"0.1 * {_AMOUNT} + 2", "1": 0},
}
_RICH = {"costs": {"actions": _ACTIONS}, "constraints": {"max_rate": {"review": 0.02}}}
_CHANGES = {
    "another ratio": {"costs": {"ratio": 50}},
    "three actions by amount, with a cap": _RICH,
    "the same, with a floor on recall too": _RICH | {"constraints": _RICH["constraints"] | {"min_recall": 0.9}},
}


def measure(timing: Timing) -> dict:
    with product.running() as breakeven:
        plain = breakeven.endpoint(DEFAULT_MODEL)
        breakeven.put_policy("rich", model=breakeven.prepare(DEFAULT_MODEL), **_RICH)
        rich = dataclasses.replace(plain, paths=["/v1/policies/rich/score"])
        loads = [Load(endpoint, *size) for size in _SIZES for endpoint in (plain, rich)]
        return {"rates": compare(loads, timing), "previews_ms": _previews(breakeven)}


def _previews(breakeven: Breakeven) -> dict[str, list[float]]:
    """Each change's first preview, and ten more."""
    if not breakeven.has("/v1/policies/large"):
        rows = workloads.synthesize(numbers=20, categories=0, training_rows=PREVIEW_ROWS, records=1).training
        breakeven.upload("large", rows)
        breakeven.train("large", dataset="large", wait=True, effort="fast")
        breakeven.put_policy("large", model="large")

    def milliseconds(change: dict) -> float:
        started = time.perf_counter()
        assert breakeven.call("POST", "/v1/policies/large/preview", json=change).json()["rows"] == PREVIEW_ROWS
        return 1e3 * (time.perf_counter() - started)

    return {name: [milliseconds(change) for _ in range(11)] for name, change in _CHANGES.items()}


def tables(result: dict) -> dict[str, str]:
    rates = []
    for plain, rich in zip(result["rates"][::2], result["rates"][1::2], strict=True):
        share = median(rich["records_per_second"]) / median(plain["records_per_second"])
        verdict = against(f"{share:.0%}", f"target {SHARE_OF_PLAIN:.0%}", met=share >= SHARE_OF_PLAIN)
        spreads = [with_spread(each["records_per_second"]) for each in (plain, rich)]
        rates.append([f"{plain['size']:,} as {plain['format']}", *spreads, verdict])
    previews = [
        [name, f"{first:.0f} ms", under(median(later), PREVIEW_LIMIT_MS, " ms")]
        for name, (first, *later) in result["previews_ms"].items()
    ]
    return {
        "rich-policies": table(["records a second", "a ratio", "three actions by amount, with a cap", "share"], rates),
        "previews": table([f"a preview on {PREVIEW_ROWS:,} held-out rows", "first", "median of ten more"], previews),
    }

"""200 policies over 50 models in one process."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

from benchmarks.speed import product
from benchmarks.speed.load import Load, Timing, compare
from benchmarks.speed.product import JSON, SAME_TREES, Breakeven
from benchmarks.speed.programs import exports
from benchmarks.speed.sections.footprint import MEMORY_LIMIT_MB
from benchmarks.speed.tables import figure, table, under, with_spread

MODELS = 50
POLICIES = 200


def measure(timing: Timing) -> dict:
    with product.running("many") as breakeven:
        _fill(breakeven)
    with product.running("many") as breakeven:
        one = Load(breakeven.endpoint(SAME_TREES), JSON, 1)
        paths = [f"/v1/policies/policy-{i}/score" for i in range(POLICIES)]
        every = Load(dataclasses.replace(one.endpoint, paths=paths), JSON, 1)
        slowest_first_ms = max(every.milliseconds(i) for i in range(POLICIES))
        one_rates, every_rates = (found["records_per_second"] for found in compare([one, every], timing))
        return {
            "ready_seconds": breakeven.server.ready_seconds,
            "slowest_first_ms": slowest_first_ms,
            "one_policy": one_rates,
            "every_policy": every_rates,
            "memory_mb": breakeven.server.memory_mb(),
        }


def _fill(breakeven: Breakeven) -> None:
    if breakeven.has(f"/v1/policies/policy-{POLICIES - 1}"):
        return
    export = breakeven.export(SAME_TREES).read_bytes()
    for i in range(MODELS):
        breakeven.import_file(f"model-{i}", exports.nudged(export, (i + 1) * 1e-9))

    def put_policy(i: int) -> None:
        breakeven.put_policy(f"policy-{i}", model=f"model-{i % MODELS}", ratio=2 + i)

    # A write waits out the workers' leases, and these waits can overlap.
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(put_policy, range(POLICIES)))


def tables(result: dict) -> dict[str, str]:
    rows = [
        ["from launch to ready", f"{figure(result['ready_seconds'])} s"],
        ["slowest first request to a policy", f"{figure(result['slowest_first_ms'])} ms"],
        ["single records a second, all to one policy", with_spread(result["one_policy"])],
        ["single records a second, to each policy in turn", with_spread(result["every_policy"])],
        ["resident memory", under(result["memory_mb"], MEMORY_LIMIT_MB, " MB")],
    ]
    return {"many-policies": table([f"{POLICIES} policies over {MODELS} models", "measured"], rows)}

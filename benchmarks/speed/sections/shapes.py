"""Where a cliff could hide: small batches, table formats, wide records and categories."""

from benchmarks.speed import peers, product
from benchmarks.speed.load import Load, Timing, compare
from benchmarks.speed.product import ARROW, CATEGORICAL, CSV, DEFAULT_MODEL, JSON, PARQUET, SAME_TREES, WIDE
from benchmarks.speed.tables import rates
from benchmarks.speed.workloads import LARGE_BATCH


def measure(timing: Timing) -> dict[str, list[dict]]:
    brief = Timing(max(1, timing.seconds // 2), timing.repeats)
    with product.running() as breakeven, peers.fastapi_onnx() as onnx:
        same, default, wide, categorical = map(breakeven.endpoint, (SAME_TREES, DEFAULT_MODEL, WIDE, CATEGORICAL))
        groups = {
            "small-batches": [
                Load(endpoint, body, size)
                for size in (1, 2, 10, 100)
                for endpoint, body in ((same, JSON), (default, JSON), onnx)
            ],
            "formats": [Load(same, body, LARGE_BATCH) for body in (JSON, CSV, PARQUET, ARROW)],
            "records": [
                Load(endpoint, body, size)
                for body, size in ((JSON, 1), (JSON, 1_000), (ARROW, 5_000))
                for endpoint in (default, wide, categorical)
            ],
        }
        return {name: compare(loads, brief) for name, loads in groups.items()}


def tables(result: dict[str, list[dict]]) -> dict[str, str]:
    return {name: rates(measured) for name, measured in result.items()}

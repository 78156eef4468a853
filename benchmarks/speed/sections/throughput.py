"""Records a second over HTTP, beside every peer."""

from statistics import median

from benchmarks.speed import peers, product
from benchmarks.speed.load import Load, Timing, compare
from benchmarks.speed.product import ARROW, DEFAULT_MODEL, JSON, SAME_TREES
from benchmarks.speed.tables import at_least, grid, rates
from benchmarks.speed.workloads import LARGE_BATCH

FORMATS = {1: JSON, 1_000: JSON, LARGE_BATCH: ARROW}
TARGETS = {SAME_TREES: {1: 3, 1_000: 5, LARGE_BATCH: 15}, DEFAULT_MODEL: {1: 2, 1_000: 3, LARGE_BATCH: 8}}


def measure(timing: Timing) -> list[dict]:
    with (
        product.running() as breakeven,
        peers.fastapi_onnx() as onnx,
        peers.mlserver() as mlserver,
        peers.bentoml() as bentoml,
    ):
        ours = [breakeven.endpoint(contender) for contender in TARGETS]
        loads = []
        for size, our_format in FORMATS.items():
            loads += [Load(endpoint, our_format, size) for endpoint in ours]
            loads += [Load(endpoint, body, size) for endpoint, body in (onnx, *mlserver, bentoml)]
        return compare(loads, timing)


def rates_at(result: list[dict], size: int) -> dict[str, float]:
    """Median rate by contender. Against our largest batch, a peer has its best rate at any size."""
    best: dict[str, float] = {}
    for measured in result:
        contender = measured["contender"]
        if measured["size"] == size or (size == LARGE_BATCH and contender not in TARGETS):
            best[contender] = max(best.get(contender, 0), median(measured["records_per_second"]))
    return best


def title(size: int) -> str:
    return "1 record" if size == 1 else f"{size:,} records as {FORMATS[size].name}"


def tables(result: list[dict]) -> dict[str, str]:
    cells = []
    for size in FORMATS:
        found = rates_at(result, size)
        peer = max(found.keys() - TARGETS.keys(), key=found.__getitem__)
        cells += [(title(size), ours, at_least(found[ours] / found[peer], TARGETS[ours][size])) for ours in TARGETS]
        cells.append((title(size), "best peer", peer))
    return {"throughput-ratios": grid("against the best peer", cells), "throughput": rates(result)}

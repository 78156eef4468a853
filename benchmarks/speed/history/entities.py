"""Single records among very many entities, against few. Half of the entities are cards, and half are shops."""

import sys
import time
from collections.abc import Sequence
from statistics import median

import numpy as np

from benchmarks.speed.history import service
from benchmarks.speed.history.loads import JSON
from benchmarks.speed.history.payments import Traffic
from benchmarks.speed.load import Timing, compare
from benchmarks.speed.product import Breakeven
from benchmarks.speed.tables import against, figure, table, under, with_spread

FEW_ENTITIES = 10_000
SHARE_OF_FEW = 0.5
WORKER_MB = 500
RECORDS_AN_UPLOAD = 250_000


def measure(timing: Timing, databases: Sequence[str], entities: int) -> list[dict]:
    results = []
    for database in databases:
        with service.running(database, "few") as small, service.running(database, "many") as large:
            filled = [_fill(small, database, FEW_ENTITIES), _fill(large, database, entities)]
            few, many = compare([policy.load(JSON, 1) for policy, _ in filled], timing)
            results.append(
                {
                    "database": database,
                    "entities": entities,
                    "few": few["records_per_second"],
                    "many": many["records_per_second"],
                    "loading_seconds": filled[1][1],
                    "few_memory_mb": small.server.memory_mb(),
                    "memory_mb": large.server.memory_mb(),
                    "peak_memory_mb": large.server.peak_memory_mb(),
                }
            )
    return results


def _fill(breakeven: Breakeven, database: str, entities: int) -> tuple[service.Policy, float]:
    """A policy that has a past record of each card and shop, and the seconds that those took to load."""
    count = entities // 2
    policy = service.make_policy(breakeven, f"{database}, {entities:,} entities", Traffic(count, count))
    seconds = 0.0
    for start in range(0, count, RECORDS_AN_UPLOAD):
        numbers = np.arange(start, min(start + RECORDS_AN_UPLOAD, count))
        records = policy.traffic.draw_for(numbers, numbers)
        started = time.perf_counter()
        policy.add_history(records)
        seconds += time.perf_counter() - started
        print(f"  {2 * (numbers[-1] + 1):,} entities after {seconds:.0f} s", file=sys.stderr)
    return policy, seconds


def tables(result: list[dict]) -> dict[str, str]:
    rows = []
    for found in result:
        share = median(found["many"]) / median(found["few"])
        many = f"{with_spread(found['many'])}, {share:.0%}"
        rows.append(
            [
                found["database"],
                with_spread(found["few"]),
                f"{figure(found['few_memory_mb'])} MB",
                against(many, f"target {SHARE_OF_FEW:.0%}", met=share >= SHARE_OF_FEW),
                under(found["memory_mb"], WORKER_MB, " MB"),
                f"{figure(found['peak_memory_mb'])} MB",
                f"{figure(found['loading_seconds'])} s",
            ]
        )
    header = ["single records a second"]
    for count in (FEW_ENTITIES, result[0]["entities"]):
        header += [f"{count:,} entities", "the worker's memory"]
    header += ["its peak, with loading", "loading"]
    return {"history-entities": table(header, rows)}

"""Batches with two keys, stored before they are answered."""

from collections.abc import Sequence
from statistics import median

from benchmarks.speed.history import service
from benchmarks.speed.history.loads import JSON
from benchmarks.speed.history.payments import Traffic
from benchmarks.speed.load import Timing, compare
from benchmarks.speed.product import ARROW
from benchmarks.speed.tables import against, grid, with_spread

RECORDS_A_SECOND = 30_000
FORMATS = {1_000: JSON, 10_000: ARROW}


def measure(timing: Timing, databases: Sequence[str]) -> list[dict]:
    results = []
    for database in databases:
        with service.running(database) as breakeven:
            policies = service.make_policies(breakeven, database)
            title = f"{database}, {service.MANY_ENTITIES}, ids that count up"
            policies.insert(1, service.make_policy(breakeven, title, Traffic(has_rising_ids=True)))
            results += compare(
                [policy.load(body, size) for policy in policies for size, body in FORMATS.items()], timing
            )
    return results


def tables(result: list[dict]) -> dict[str, str]:
    cells = []
    for measured in result:
        rates = measured["records_per_second"]
        text = with_spread(rates)
        if not measured["contender"].endswith(service.NO_HISTORY):
            text = against(text, f"target {RECORDS_A_SECOND:,}", met=median(rates) >= RECORDS_A_SECOND)
        cells.append((measured["contender"], f"{measured['size']:,} as {measured['format']}", text))
    return {"history-batches": grid("records a second", cells)}

"""Single records with two keys, each stored before it is answered, beside a feature store in Redis."""

from collections.abc import Sequence
from contextlib import ExitStack
from statistics import median

from benchmarks.speed.history import peer, service
from benchmarks.speed.history.loads import JSON
from benchmarks.speed.history.payments import Traffic
from benchmarks.speed.history.service import MANY_ENTITIES, NO_HISTORY, SHARED_KEY
from benchmarks.speed.load import Timing, compare
from benchmarks.speed.tables import at_least, grid, with_spread

TIMES_THE_PEER = 3


def measure(timing: Timing, databases: Sequence[str]) -> list[dict]:
    with ExitStack() as stack:
        loads = []
        for database in databases:
            breakeven = stack.enter_context(service.running(database))
            loads += [policy.load(JSON, 1) for policy in service.make_policies(breakeven, database)]
        for case, traffic in {MANY_ENTITIES: Traffic(), SHARED_KEY: Traffic(shops=1)}.items():
            loads.append(stack.enter_context(peer.running(f"{peer.TITLE}, {case}", traffic)))
        return compare(loads, timing)


def tables(result: list[dict]) -> dict[str, str]:
    rates = {tuple(measured["contender"].split(", ")): measured["records_per_second"] for measured in result}
    cells = []
    for (contender, case), found in rates.items():
        text = with_spread(found)
        if contender != peer.TITLE and case != NO_HISTORY:
            text += f", {at_least(median(found) / median(rates[peer.TITLE, case]), TIMES_THE_PEER)}"
        cells.append((contender if contender == peer.TITLE else f"Breakeven on {contender}", case, text))
    return {"history-singles": grid("single records a second", cells)}

"""Every statistic of two keys over four half-lives, for a table of a million rows, on one core."""

import time
from statistics import median
from typing import get_args

import numpy as np

from benchmarks.quality.product import table_of
from benchmarks.speed.history import payments
from benchmarks.speed.history.payments import Traffic
from benchmarks.speed.history.service import MANY_ENTITIES, SHARED_KEY
from benchmarks.speed.load import Timing
from benchmarks.speed.processes import SERVER_CORE, on_core
from benchmarks.speed.programs.decayed_sums import HALF_LIVES
from benchmarks.speed.tables import table, under
from breakeven.history.columns import with_history_columns
from breakeven.model.form import Feature, History, HistoryFeature, HistoryInput, Statistic

ROWS = 1_000_000
LIMIT_SECONDS = 10

_GAP_MS = 8_000  # so that the rows span three months


def measure(timing: Timing) -> dict[str, list[float]]:
    """Seconds from a typed table to its feature columns, which includes hashing the keys."""
    history = _make_history()
    outcomes = (np.random.default_rng(0).random(ROWS) < 0.02).astype(np.int64)
    cases = {
        MANY_ENTITIES: Traffic(gap_ms=_GAP_MS),
        SHARED_KEY: Traffic(shops=1, gap_ms=_GAP_MS),
        "nearly every card new": Traffic(cards=100 * ROWS, gap_ms=_GAP_MS),
    }
    results = {}
    with on_core(SERVER_CORE):
        with_history_columns(table_of(Traffic().draw(100)), history, outcomes[:100])  # compiles the kernel
        for case, traffic in cases.items():
            rows = table_of(traffic.draw(ROWS).drop("id"))
            results[case] = []
            for _ in range(timing.repeats):
                started = time.perf_counter()
                with_history_columns(rows, history, outcomes)
                results[case].append(time.perf_counter() - started)
    return results


def _make_history() -> History:
    return History(
        time=HistoryInput("time", Feature("time", "datetime")),
        keys=tuple((HistoryInput("key", Feature(key, "category")),) for key in payments.KEYS),
        amounts=(HistoryInput("amount", Feature("amount", "number")),),
        half_lives=tuple(map(float, HALF_LIVES)),
        outcome_delay=payments.OUTCOME_DELAY_DAYS * 86_400.0,
        features=tuple(
            HistoryFeature(f"{statistic} {key} {half_life}", key, statistic, half_life)
            for key in range(len(payments.KEYS))
            for statistic in get_args(Statistic)
            for half_life in range(len(HALF_LIVES))
        ),
    )


def tables(result: dict[str, list[float]]) -> dict[str, str]:
    rows = [[case, under(median(seconds), LIMIT_SECONDS, " s")] for case, seconds in result.items()]
    return {"history-features": table([f"{ROWS:,} rows", f"{len(_make_history().features)} features"], rows)}

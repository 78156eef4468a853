"""Seeded streams with other time scales and kinds of key than the public ones."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit

from benchmarks.history.streams import Recipe, Stream
from benchmarks.promise.simulators import draw_skewed, names
from benchmarks.quality.cases import TARGET
from breakeven._base.arrays import Floats

_START = datetime(2016, 1, 1)
_SECONDS_A_DAY = 86_400
_TEST_SHARE = 0.4  # of the days


class Draw(NamedTuple):
    """Rows in any order: their times in days, their other columns, and their chances of being positive."""

    days: Floats
    columns: dict[str, object]
    chances: Floats


class Simulator(NamedTuple):
    draw: Callable[[Generator, float], Draw]  # the number is a multiple of the usual count of entities
    outcome_delay_days: float
    recipe: Recipe


def card_testing(rng: Generator, size: float) -> Draw:
    """Ten days. A thief tries cards on one device, seconds apart. Shoppers return too, but minutes or hours apart."""
    device_count, session_count = int(8_000 * size), int(45_000 * size)
    is_thief = rng.random(session_count) < 0.008
    lengths = np.where(is_thief, 2 + rng.geometric(1 / 5, session_count), rng.geometric(0.6, session_count))
    sessions = np.arange(session_count).repeat(lengths)
    is_fraud = is_thief[sessions]
    gaps = rng.lognormal(np.log(np.where(is_fraud, 20, 900)), 1) / _SECONDS_A_DAY
    elapsed = gaps.cumsum()
    days = rng.uniform(0, 10, session_count)[sessions] + elapsed - elapsed[lengths.cumsum() - lengths][sessions]
    devices = draw_skewed(rng, device_count, session_count)[sessions]
    columns = {
        "device": names("d", devices),
        "card": names("k", np.where(is_fraud, rng.integers(2 * device_count, size=len(days)), devices)),
        "amount": rng.lognormal(np.where(is_fraud, 2.8, 3.5), 1).round(2),
        "country": names("land", rng.integers(12, size=device_count)[devices]),
    }
    return _before(10, Draw(days, columns, np.where(is_fraud, 0.9, 0.002)))


def machines(rng: Generator, size: float) -> Draw:
    """500 daily readings of each machine. Wear raises its vibration over weeks, by less than machines differ."""
    count, day_count = int(200 * size), 500
    wear = np.zeros((count, day_count))
    for machine in range(count):
        start = int(rng.exponential(150)) - 40
        while start < day_count:
            length = rng.integers(20, 45)
            days = np.arange(max(start, 0), min(start + length, day_count))
            wear[machine, days] = (days - start) / length
            start += length + 20 + int(rng.exponential(150))
    numbers = np.arange(count).repeat(day_count)
    wear = wear.ravel()
    load = rng.uniform(0.3, 1, len(wear))
    columns = {
        "machine": 4_000 + numbers,  # a key that looks like a quantity
        "vibration": (rng.normal(50, 10, count)[numbers] + 6 * wear + rng.normal(0, 1, len(wear))).round(2),
        "temperature": (rng.normal(70, 5, count)[numbers] + rng.normal(0, 2, len(wear))).round(1),
        "load": load.round(2),
    }
    return Draw(np.tile(np.arange(day_count, dtype=float), count), columns, expit(-6.3 + 6 * wear + load))


def accounts(rng: Generator, size: float) -> Draw:
    """Ten years of monthly statements. An account's strain lasts years, and shows in its spending."""
    count, month_count = int(900 * size), 120
    persistence = 0.96
    shocks = rng.normal(0, np.sqrt(1 - persistence**2), (count, 2 * month_count))
    strain = lfilter([1], [1, -persistence], shocks, axis=1)[:, month_count:].ravel()
    numbers = np.arange(count).repeat(month_count)
    months = np.datetime64(_START, "M") + np.arange(month_count)
    first_days = (months.astype("datetime64[D]") - np.datetime64(_START, "D")).astype(float)
    score = rng.normal(size=len(strain))
    columns = {
        "account": names("AC-", numbers),
        "spent": rng.lognormal(rng.normal(6.5, 0.8, count)[numbers] + 0.15 * strain, 0.2).round(2),
        "bureau_score": (650 - 50 * score).round(),
        "product": names("plan", rng.integers(4, size=count)[numbers]),
    }
    return Draw(np.tile(first_days, count), columns, expit(-4.4 + 1.8 * strain + 0.5 * score))


def sellers(rng: Generator, size: float) -> Draw:
    """200 days of orders. Now and then a seller stops delivering for a month, which only the complaints show."""
    count, rows = int(500 * size), int(100_000 * size)
    days = rng.uniform(0, 200, rows)
    numbers = draw_skewed(rng, count, rows)
    months = ((days + rng.uniform(0, 30, count)[numbers]) // 30).astype(np.int64)
    is_failing = (rng.random((count, months.max() + 1)) < 0.05)[numbers, months]
    columns, log_odds = _draw_orders(rng, rows)
    keys = {"seller": names("s", numbers), "buyer": names("b", draw_skewed(rng, 20 * count, rows))}
    return Draw(days, keys | columns, expit(log_odds - 1.2 + 5 * is_failing))


def transfers(rng: Generator, size: float) -> Draw:
    """120 days. Each payer has a few usual payees. A large transfer to another is risky, which only the pair shows."""
    payer_count, payee_count, rows = int(1_500 * size), int(600 * size), int(100_000 * size)
    payers = draw_skewed(rng, payer_count, rows)
    usual_payees = rng.integers(payee_count, size=(payer_count, 4))[payers, rng.integers(4, size=rows)]
    is_unusual = rng.random(rows) < 0.1
    excess = rng.normal(size=rows)
    columns = {
        "payer": names("IBAN", payers),
        "payee": 7_000_000 + np.where(is_unusual, rng.integers(payee_count, size=rows), usual_payees),
        "amount": np.exp(rng.normal(5, 1, payer_count)[payers] + 0.5 * excess).round(2),
        "channel": names("app", rng.integers(3, size=rows)),
    }
    return Draw(rng.uniform(0, 120, rows), columns, expit(np.where(is_unusual, -2.3 + 1.2 * excess, -5.5)))


def worthless(rng: Generator, size: float) -> Draw:
    """The control: 100 days of orders, whose customers and shops return and tell nothing."""
    rows = int(80_000 * size)
    columns, log_odds = _draw_orders(rng, rows)
    keys = {
        "customer": names("c", draw_skewed(rng, rows // 30, rows)),
        "shop": names("s", draw_skewed(rng, rows // 300, rows)),
    }
    return Draw(rng.uniform(0, 100, rows), keys | columns, expit(log_odds))


SIMULATORS = {
    "card_testing": Simulator(card_testing, 1, Recipe(("device", "card"), ("amount",), (1 / 1440, 1 / 144, 1 / 12))),
    "machines": Simulator(machines, 3, Recipe(("machine",), ("vibration", "temperature"), (7, 30, 120))),
    "accounts": Simulator(accounts, 45, Recipe(("account",), ("spent",), (95, 370, 1_100))),
    "sellers": Simulator(sellers, 3, Recipe(("seller", "buyer"), ("amount",), (1, 7, 30))),
    "transfers": Simulator(transfers, 5, Recipe(("payer", "payee", "payer + payee"), ("amount",), (1, 7, 60))),
    "worthless": Simulator(worthless, 3, Recipe(("customer", "shop"), ("amount",), (1, 7, 30))),
}


def simulate(name: str, seed: int, size: float = 1.0) -> Stream:
    simulator = SIMULATORS[name]
    rng = np.random.default_rng([seed, *name.encode()])
    draw = simulator.draw(rng, size)
    times = np.datetime64(_START, "us") + (draw.days * _SECONDS_A_DAY).astype("timedelta64[s]")
    labels = (rng.random(len(times)) < draw.chances).astype(np.int64)
    ids = names("r", rng.permutation(len(times)))
    rows = pl.DataFrame({"id": ids, "time": times, **draw.columns, TARGET: labels}).sort("time", "id")
    test_from = _START + timedelta(days=round((1 - _TEST_SHARE) * draw.days.max()))
    return Stream(name, seed, rows, test_from, simulator.outcome_delay_days, simulator.recipe)


def _before(last_day: float, draw: Draw) -> Draw:
    is_kept = draw.days < last_day
    return Draw(draw.days[is_kept], pl.DataFrame(draw.columns).filter(is_kept).to_dict(), draw.chances[is_kept])


def _draw_orders(rng: Generator, rows: int) -> tuple[dict[str, object], Floats]:
    """Columns with a lasting signal, and the log-odds that they give."""
    size, score = rng.normal(size=(2, rows))
    return {"amount": np.exp(4 + 0.8 * size).round(2), "score": score.round(3)}, -4.2 + 0.6 * size + 1.1 * score

"""Seeded payments with two keys, `card` and `shop`: a table to train on, and the traffic that follows it."""

import hashlib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.environments import CACHE
from benchmarks.speed.workloads import TARGET

KEYS = ("card", "shop")
NUMBERS = ("amount", "x0", "x1", "x2", "x3")
OUTCOME_DELAY_DAYS = 2
FOLDER = CACHE / "speed" / hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]

_START = np.datetime64("2024-01-01", "ms")
_DAY_MS = 86_400_000
_TRAINING_DAYS = 90


@cache
def training() -> pl.DataFrame:
    """A stolen card pays several times within hours, and a shop is now and then unsafe for two weeks."""
    rng = np.random.default_rng(0)
    ordinary_rows, thefts, payments_a_theft, card_count, shop_count = 28_000, 400, 5, 1_500, 150
    theft_days = rng.uniform(0, _TRAINING_DAYS - 1, thefts).repeat(payments_a_theft)
    days = np.r_[rng.uniform(0, _TRAINING_DAYS, ordinary_rows), theft_days + rng.uniform(0, 0.2, len(theft_days))]
    cards = np.r_[
        rng.integers(card_count, size=ordinary_rows), rng.integers(card_count, size=thefts).repeat(payments_a_theft)
    ]
    is_stolen = np.arange(len(days)) >= ordinary_rows
    shops = (shop_count * rng.random(len(days)) ** 1.5).astype(np.int64)  # the first is the busiest
    fortnights = ((days + rng.uniform(0, 14, shop_count)[shops]) // 14).astype(np.int64)
    is_unsafe = (rng.random((shop_count, fortnights.max() + 1)) < 0.06)[shops, fortnights]

    table = _payments(rng, (days * _DAY_MS).astype(np.int64), cards, shops)
    labels = rng.random(len(days)) < expit(log_odds(table) + 4.5 * is_stolen + 4.5 * is_unsafe)
    return table.with_columns(pl.Series(TARGET, labels, pl.Int8)).sort("time")


def log_odds(payments: pl.DataFrame) -> np.ndarray:
    """What a payment's own fields say."""
    return payments.select(-5.5 + 1.2 * pl.col("x0") + 0.6 * pl.col("x1") * pl.col("x2")).to_series().to_numpy()


@dataclass
class Traffic:
    """Payments from the end of the training table on, each with a new id and a later time than the last.

    Cards and shops are drawn evenly. With one shop, every record shares it. Ids are random, or else count up.
    """

    cards: int = 100_000
    shops: int = 10_000
    gap_ms: int = 10
    has_rising_ids: bool = False
    _drawn: int = 0
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(1))

    def draw(self, count: int) -> pl.DataFrame:
        return self.draw_for(self._rng.integers(self.cards, size=count), self._rng.integers(self.shops, size=count))

    def draw_for(self, cards: np.ndarray, shops: np.ndarray) -> pl.DataFrame:
        """A payment for each of these cards and shops."""
        positions = self._drawn + np.arange(len(cards))
        self._drawn += len(cards)
        drawn = _payments(self._rng, _TRAINING_DAYS * _DAY_MS + self.gap_ms * positions, cards, shops)
        if self.has_rising_ids:
            return drawn.with_columns(id="q" + pl.Series(positions).cast(pl.String).str.zfill(12))
        return drawn


def _payments(rng: np.random.Generator, milliseconds: np.ndarray, cards: np.ndarray, shops: np.ndarray) -> pl.DataFrame:
    count = len(milliseconds)
    return pl.DataFrame(
        {
            "id": "p" + pl.Series(rng.integers(2**62, size=count)).cast(pl.String),  # these fall all over an index
            "time": _START + milliseconds.astype("timedelta64[ms]"),
            "card": "c" + pl.Series(cards).cast(pl.String),
            "shop": "s" + pl.Series(shops).cast(pl.String),
            "amount": rng.lognormal(3.5, 0.8, count).round(2),
            **{name: rng.normal(size=count).round(4) for name in NUMBERS[1:]},
        }
    )

"""Small streams in which it is known what the past tells, and the shortest way from one to its history."""

from datetime import datetime

import numpy as np
import polars as pl

from breakeven.training.history.prepare import prepare_history
from breakeven.training.history.settings import resolve_history
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions
from tests.support.problems import draw, table_of

DAY = 86_400
ROWS = 5000
_START = np.datetime64(datetime(2024, 1, 1), "ms")


def prepare(frame, history=True, **settings):
    table = table_of(frame)
    options = TrainingOptions(target="y", history=history, **settings).resolve_columns(table.columns)
    return prepare_history(table, read_labels(table, options), options, resolve_history(options, table.columns))


def keys_of(history):
    return [tuple(field.feature.name for field in key) for key in history.keys]


def amounts_of(history):
    return [amount.feature.name for amount in history.amounts]


def codes_of(warnings):
    return {warning.code for warning in warnings}


def orders(rng, seconds, logits, **columns):
    """Rows in time order. Their card, shop, amount and weight tell nothing, unless `columns` replace them."""
    rows = len(seconds)
    score = rng.normal(size=rows)
    defaults = {
        "time": _START + (1000 * seconds).astype("timedelta64[ms]"),
        "card": rng.integers(300, size=rows),
        "shop": rng.integers(50, size=rows),
        "amount": rng.lognormal(3, 1, rows).round(2),
        "weight": rng.lognormal(0, 1, rows).round(2),
        "score": score,
        "y": draw(rng, logits + 0.7 * score),
    }
    frame = pl.DataFrame(defaults | columns)
    return frame.with_columns(card=pl.format("c{}", "card"), shop=pl.format("s{}", "shop")).sort("time")


def noise(seed=0):
    rng = np.random.default_rng(seed)
    return orders(rng, rng.uniform(0, 60 * DAY, ROWS), -2.5)


def bursts(gap_seconds):
    """A stolen card is used six times, about `gap_seconds` apart. An honest one returns 2,000 times more slowly."""
    rng = np.random.default_rng(0)
    thefts, length = 60, 6
    honest = ROWS - thefts * length
    span = 30_000 * gap_seconds
    stolen = rng.uniform(0, span, (thefts, 1)) + rng.exponential(gap_seconds, (thefts, length)).cumsum(axis=1)
    cards = np.r_[rng.integers(300, size=honest), rng.integers(300, size=thefts).repeat(length)]
    seconds = np.r_[rng.uniform(0, span, honest), stolen.ravel()]
    return orders(rng, seconds, np.where(np.arange(ROWS) < honest, -4.5, 2), card=cards)


def unusual_amounts():
    """Fraud is of three times the card's usual amount, and cards differ by far more than that."""
    rng = np.random.default_rng(0)
    cards = rng.integers(300, size=ROWS)
    is_unusual = rng.random(ROWS) < 0.06
    amounts = rng.lognormal(rng.normal(4, 1.5, 300)[cards], 0.15) * np.where(is_unusual, 3, 1)
    seconds = rng.uniform(0, 60 * DAY, ROWS)
    return orders(rng, seconds, np.where(is_unusual, 2, -4.5), card=cards, amount=amounts.round(2))


def bad_shops():
    """Now and then a shop is bad for ten days, which only its outcomes show."""
    rng = np.random.default_rng(0)
    seconds = rng.uniform(0, 60 * DAY, ROWS)
    shops = rng.integers(50, size=ROWS)
    spells = (seconds / (10 * DAY) + rng.random(50)[shops]).astype(int)
    is_bad = (rng.random((50, 7)) < 0.12)[shops, spells]
    return orders(rng, seconds, np.where(is_bad, 1, -4.5), shop=shops)


def new_shops():
    """Each card has two usual shops, and a payment at another is risky. Only the pair shows that."""
    rng = np.random.default_rng(0)
    cards = rng.integers(100, size=ROWS)
    is_unusual = rng.random(ROWS) < 0.1
    usual = rng.integers(50, size=(100, 2))[cards, rng.integers(2, size=ROWS)]
    shops = np.where(is_unusual, rng.integers(50, size=ROWS), usual)
    return orders(rng, rng.uniform(0, 60 * DAY, ROWS), np.where(is_unusual, 0, -4.5), card=cards, shop=shops)


def baskets(seconds_apart):
    """Each card pays once, for five items that share an outcome. So only an item's own basket tells anything."""
    rng = np.random.default_rng(0)
    count, items = ROWS // 5, 5
    seconds = rng.uniform(0, 60 * DAY, (count, 1)) + seconds_apart * np.arange(items)
    labels = (rng.random(count) < 0.1).astype(np.int64)
    return orders(rng, seconds.ravel(), 0, card=np.arange(count).repeat(items), y=labels.repeat(items))

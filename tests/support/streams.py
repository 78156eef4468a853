"""Seeded tables whose rows are tied together by time or by entities. The target is `y`."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
from scipy.special import expit

START = datetime(2024, 1, 1)
DAYS = 60
END = START + timedelta(days=DAYS)


def stream(rows=3000, *, effect=lambda days: 0.0, seed=0, first_day=0, last_day=DAYS):
    """Rows in the order of `when`, with a lasting signal `x`. `effect` is added to the log-odds, by `days`."""
    rng = np.random.default_rng(seed)
    days = np.sort(rng.uniform(first_day, last_day, rows))
    x = rng.normal(size=rows)
    when = np.datetime64(START, "ms") + (days * 86400).astype(np.int64).astype("timedelta64[s]")
    y = rng.random(rows) < expit(x - 2.5 + effect(days))
    return pl.DataFrame({"when": when, "x": x, "y": y.astype(np.int64)})


def days_of(frame):
    return ((frame["when"] - START).dt.total_seconds() / 86400).to_numpy()


def with_stolen_cards(frame, *, cards=60):
    """Adds `card_id`. In one week of 20, most of a card's rows are positive."""
    rng = np.random.default_rng(1)
    card = rng.integers(0, cards, len(frame))
    weeks = ((days_of(frame) + rng.uniform(0, 7, cards)[card]) // 7).astype(np.int64)
    is_stolen = (rng.random((cards, 100)) < 0.05)[card, weeks] & (rng.random(len(frame)) < 0.9)
    return frame.with_columns(card_id=card, y=pl.Series(np.maximum(frame["y"].to_numpy(), is_stolen)))


def with_late_labels(frame, delay_days):
    """Each positive is reported after half the delay to all of it. The table has those reported by `END`."""
    delays = np.random.default_rng(2).uniform(delay_days / 2, delay_days, len(frame))
    return frame.with_columns(pl.col("y") * pl.Series(days_of(frame) + delays < DAYS))


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=0)


def entity_rows(entities, *, described=False):
    """A row for each of `entities`, whose own risks differ. If `described`, each has an `income` of its own."""
    rng = np.random.default_rng(3)
    count = entities.max() + 1
    x = rng.normal(size=len(entities))
    y = rng.random(len(entities)) < expit(x - 2.5 + rng.normal(0, 1.5, count)[entities])
    frame = pl.DataFrame({"who": [f"e{entity}" for entity in entities], "x": x, "y": y.astype(np.int64)})
    return frame.with_columns(income=rng.lognormal(10, 1, count)[entities]) if described else frame

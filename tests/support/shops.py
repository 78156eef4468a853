"""Small seeded tables whose signal lies in codes, or in the gap between two dates."""

import numpy as np
import polars as pl

from tests.support.problems import draw

FIRST_CARD = 9_400_000_000_000_000  # 16 digits, and more than a float holds


def is_bad(codes):
    """Marks one code in five, with no order."""
    return np.random.default_rng(5).random(1000)[codes] < 0.2


def sales(rows, *, seed=0):
    """A shop's number and a card's, of which some are bad; an age, which is an amount; and a day that tells nothing."""
    rng = np.random.default_rng(seed)
    shop, card = rng.integers(200, size=(2, rows))
    age = rng.integers(18, 80, rows)
    logits = -4 + 2.5 * is_bad(shop + 500) + 3 * is_bad(card) + 0.03 * (age - 45)
    day = rng.choice(["Monday", "Friday"], rows)
    return pl.DataFrame({"shop": shop, "card": FIRST_CARD + card, "age": age, "day": day, "y": draw(rng, logits)})


def visits(rows, *, seed=0):
    """Visits on a date, booked at a time up to 19 days before. Those booked over a week ahead are often missed."""
    rng = np.random.default_rng(seed)
    visit = np.datetime64("2024-01-01") + rng.integers(700, size=rows)
    wait = rng.integers(20, size=rows)
    booked = (visit - wait).astype("datetime64[ms]") + 1000 * rng.integers(8 * 3600, 18 * 3600, rows)
    return pl.DataFrame({"visit": visit, "booked": booked, "y": draw(rng, np.where(wait > 7, 0.0, -4.0))})

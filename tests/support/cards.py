"""Made-up payments in which a stolen card pays in a burst, and a hacked shop has frauds for two weeks."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

START = datetime(2024, 1, 1)
TRAINING_DAYS = 60
END = START + timedelta(days=TRAINING_DAYS)
DELAY_DAYS = 2
SETTINGS = {
    "target": "fraud",
    "time": "time",
    "outcome_delay_days": DELAY_DAYS,
    "history": {"keys": ["card", "shop"], "amounts": ["amount"]},
    "effort": "fast",
}


def card_payments(days=70, per_day=80, cards=150, shops=40, seed=0):
    """`id`, `time`, `card`, `shop`, `amount` and `fraud`, in the order of time."""
    rng = np.random.default_rng(seed)
    count = days * per_day
    day = rng.uniform(0, days, count)
    card = rng.integers(0, cards, count)
    is_stolen = np.zeros(count, bool)
    for burst in rng.choice(count, (days, 5), replace=False):
        day[burst] = day[burst[0]] + np.sort(rng.uniform(0, 0.03, 5))
        card[burst] = card[burst[0]]
        is_stolen[burst] = True
    shop = rng.integers(0, shops, count)
    fortnight = ((day + rng.uniform(0, 14, shops)[shop]) // 14).astype(int)
    is_hacked = (rng.random((shops, days)) < 0.08)[shop, fortnight] & (rng.random(count) < 0.8)
    amount = rng.lognormal(3.5, 0.7, cards)[card] * rng.lognormal(0, 0.3, count) * np.where(is_stolen, 3, 1)
    frame = pl.DataFrame(
        {
            "time": np.datetime64(START, "ms") + (day * 86400).astype("timedelta64[s]"),
            "card": [f"c{each}" for each in card],
            "shop": 100 + shop,
            "amount": amount.round(2),
            "fraud": (is_stolen | is_hacked).astype(int),
        }
    )
    return frame.sort("time").with_row_index("id").with_columns(pl.col("id").cast(pl.Int64))


PAYMENTS = card_payments()
TRAINING = PAYMENTS.filter(pl.col("time") < END)
LATER = PAYMENTS.filter(pl.col("time") >= END)


def as_records(frame):
    """JSON records, without the label."""
    return frame.drop("fraud", strict=False).with_columns(pl.col("time").dt.to_string("iso:strict")).to_dicts()


def payment(record_id, hours, card="new card", shop=999, amount=30.0):
    """One record, so many hours after the training rows end."""
    time = (END + timedelta(hours=hours)).isoformat()
    return {"id": record_id, "time": time, "card": card, "shop": shop, "amount": amount}

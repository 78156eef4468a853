"""Made-up payments with three planted kinds of fraud, and the same with labels that are noise."""

import numpy as np
import polars as pl

from breakeven.tables.table import Table


def payments(rows=12_000, seed=0, *, others=3, background=0.003):
    """The frame, and each planted case's rows."""
    random = np.random.default_rng(seed)
    amount = random.lognormal(6, 1, rows).round(2)
    country = random.choice(["DE", "FR", "New Zealand", "BR"], rows, p=[0.5, 0.35, 0.1, 0.05])
    age = random.integers(18, 80, rows).astype(float)
    age[random.random(rows) < 0.08] = np.nan
    seconds = random.integers(1_767_225_600, 1_798_761_600, rows)
    risk = random.normal(size=rows)
    cases = {
        "large": (amount > 1000) & (country == "New Zealand"),
        "night": (seconds % 86_400 <= 3 * 3600) & (risk > 1.3),
        "unknown": np.isnan(age) & (country == "BR"),
    }
    chance = np.where(np.any(list(cases.values()), axis=0), 0.85, background)
    frame = pl.DataFrame(
        {
            "Amount EUR": amount,
            "country": country,
            "age": age,
            "paid": pl.Series(seconds * 10**6).cast(pl.Datetime("us", "UTC")),
            "risk": risk,
            **{f"other{number}": random.normal(size=rows) for number in range(others)},
            "fraud": (random.random(rows) < chance).astype(float),
        },
        nan_to_null=True,
    )
    return frame, cases


def noise(rows=6000, seed=0, *, others=3, share=0.04):
    labels = np.random.default_rng([seed, 1]).random(rows) < share
    return payments(rows, seed, others=others)[0].with_columns(fraud=labels.astype(float))


def as_table(frame):
    return Table({name: frame[name].alias("") for name in frame.columns})


def orders(count=20_000, seed=0, *, bundles=(), products=400):
    """Order lines. Products sell independently, a few often and most seldom; each of `bundles` is (items, orders)."""
    random = np.random.default_rng(seed)
    shares = 0.5 / np.arange(1, products + 1) ** 0.9
    lines = {f"product {number}": random.random(count) < share for number, share in enumerate(shares)}
    for items, size in bundles:
        together = np.isin(np.arange(count), random.choice(count, size, replace=False))
        for item in items:
            lines[item] = together | lines.get(item, random.random(count) < 0.0002)
    frames = [
        pl.DataFrame({"order": np.flatnonzero(own) * 1.0}).with_columns(product=pl.lit(name))
        for name, own in lines.items()
    ]
    return pl.concat(frames)


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()

"""Made-up payments with three planted kinds of fraud, and the same with labels that are noise."""

import numpy as np
import polars as pl

from breakeven.tables.table import Table


def payments(rows=12_000, seed=0, *, others=3, background=0.003):
    """Makes the payments, and a mask of each planted case's rows. `others` counts columns of pure noise."""
    rng = np.random.default_rng(seed)
    amount = rng.lognormal(6, 1, rows).round(2)
    country = rng.choice(["DE", "FR", "New Zealand", "BR"], rows, p=[0.5, 0.35, 0.1, 0.05])
    age = rng.integers(18, 80, rows).astype(float)
    age[rng.random(rows) < 0.08] = np.nan
    seconds = rng.integers(1_767_225_600, 1_798_761_600, rows)
    risk = rng.normal(size=rows)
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
            **{f"other{number}": rng.normal(size=rows) for number in range(others)},
            "fraud": (rng.random(rows) < chance).astype(float),
        },
        nan_to_null=True,
    )
    return frame, cases


def noise(rows=6000, seed=0, *, others=3, share=0.04):
    """Makes payments whose labels have nothing to do with their columns."""
    labels = np.random.default_rng([seed, 1]).random(rows) < share
    return payments(rows, seed, others=others)[0].with_columns(fraud=labels.astype(float))


def as_table(frame):
    return Table({name: frame[name].alias("") for name in frame.columns})


def orders(count=20_000, seed=0, *, bundles=(), products=400):
    """Order lines. Products sell independently, a few often and most seldom; each of `bundles` is (items, orders)."""
    rng = np.random.default_rng(seed)
    shares = 0.5 / np.arange(1, products + 1) ** 0.9
    lines = {f"product {number}": rng.random(count) < share for number, share in enumerate(shares)}
    for items, size in bundles:
        together = np.isin(np.arange(count), rng.choice(count, size, replace=False))
        for item in items:
            lines[item] = together | lines.get(item, rng.random(count) < 0.0002)
    frames = [
        pl.DataFrame({"order": np.flatnonzero(is_bought) * 1.0}).with_columns(product=pl.lit(name))
        for name, is_bought in lines.items()
    ]
    return pl.concat(frames)


def overlap(one, other):
    """The Jaccard index of two masks."""
    return (one & other).sum() / (one | other).sum()

"""Made-up payments, about 5% of them fraud."""

import numpy as np
import polars as pl


def payments(rows, seed):
    random = np.random.default_rng(seed)
    risk = random.normal(size=rows)
    country = random.choice(["DE", "FR"], rows)
    fraud = random.random(rows) < 1 / (1 + np.exp(4.5 - 1.8 * risk - (country == "FR")))
    amount = random.lognormal(4.5, 1, rows).round(2)
    return pl.DataFrame(
        {"risk": risk, "amount": amount, "country": country, "label": np.where(fraud, "fraud", "legit")}
    )

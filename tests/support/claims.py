"""Made-up insurance claims, with a remark and a garage's name whose words tell."""

import numpy as np
import polars as pl
from scipy.special import expit

_LETTERS = list("abcdefghiklmnoprstuvw")


def made_up_words(count, seed=0):
    random = np.random.default_rng(seed)
    return ["".join(random.choice(_LETTERS, random.integers(4, 8))) for _ in range(count)]


def sentences(rows, random, words=7):
    vocabulary = np.array(made_up_words(300))
    return [" ".join(each) for each in random.choice(vocabulary, (rows, words))]


def claims(rows=800, seed=0):
    """A claim is likely fraud if its remark says "brûlée", or its garage is "express". Some garages have many rows."""
    random = np.random.default_rng(seed)
    is_burnt = random.random(rows) < 0.12
    remarks = [
        f"{text} Brûlée" if burnt else text for text, burnt in zip(sentences(rows, random), is_burnt, strict=True)
    ]
    garages = (300 * random.random(rows) ** 3).astype(int)
    names = made_up_words(300, seed=1)
    is_express = garages % 7 == 3
    amount = random.lognormal(6, 0.5, rows).round(2)
    return pl.DataFrame(
        {
            "remarks": remarks,
            "garage": [f"{names[each]} {'express' if each % 7 == 3 else 'motors'}" for each in garages],
            "amount": amount,
            "reference": [random.bytes(8).hex() for _ in range(rows)],
            "fraud": (random.random(rows) < expit(-3.5 + 5 * is_burnt + 3 * is_express)).astype(int),
        }
    )

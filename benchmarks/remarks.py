"""Made-up remarks of 200 characters, for the benchmarks of speed and of scale."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

CHARACTERS = 200
_VOCABULARY = 30_000
_WORDS = 32
_TELLING_WORDS = 60


def synthesize_remarks(rows: int, rng: np.random.Generator) -> tuple[pl.Series, NDArray[np.float64]]:
    """Each row's remark, and what it adds to the log-odds. Words follow Zipf's law, and are the same for any `rng`."""
    fixed = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyzaeioutnrs")
    vocabulary = pl.Series(["".join(fixed.choice(letters, fixed.integers(3, 10))) for _ in range(_VOCABULARY)])
    effects = np.zeros(_VOCABULARY)
    effects[fixed.choice(np.arange(30, 600), _TELLING_WORDS, replace=False)] = fixed.normal(0, 2, _TELLING_WORDS)
    frequencies = 1 / np.arange(1, _VOCABULARY + 1)

    words = rng.choice(_VOCABULARY, (_WORDS, rows), p=frequencies / frequencies.sum())
    remarks = pl.select(pl.concat_str([pl.lit(vocabulary.gather(each)) for each in words], separator=" ")).to_series()
    word_ends = np.cumsum(vocabulary.str.len_chars().to_numpy()[words] + 1, axis=0) - 1
    return remarks.str.head(CHARACTERS), (effects[words] * (word_ends <= CHARACTERS)).sum(axis=0)

"""Tables with small groups planted among their ordinary rows, and tables with none."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray

Background = Callable[[Generator, int], pl.DataFrame]


def _frame(x: NDArray[np.float64]) -> pl.DataFrame:
    return pl.DataFrame({f"x{place}": column for place, column in enumerate(x.T)})


def normal(columns: int) -> Background:
    return lambda rng, rows: _frame(rng.normal(size=(rows, columns)))


def uniform(columns: int) -> Background:
    return lambda rng, rows: _frame(rng.random((rows, columns)))


def correlated(rng: Generator, rows: int) -> pl.DataFrame:
    """Twelve skewed measurements of three factors."""
    return _frame(np.exp(0.4 * (rng.normal(size=(rows, 3)) @ rng.normal(size=(3, 12)) + rng.normal(size=(rows, 12)))))


def blobs(rng: Generator, rows: int) -> pl.DataFrame:
    """Four large clusters of different spread."""
    which = rng.integers(4, size=rows)
    return _frame(rng.normal(0, 3, (4, 4))[which] + rng.uniform(0.5, 1.5, 4)[which, None] * rng.normal(size=(rows, 4)))


def mixed(rng: Generator, rows: int) -> pl.DataFrame:
    """Amounts, counts, flags and categories, with gaps."""
    amounts = rng.lognormal(3, 1, (rows, 4)).round(2)
    amounts[rng.random(rows) < 0.1, 0] = np.nan
    counts = pl.DataFrame({"tries": rng.poisson(1, rows), "flag": rng.binomial(1, 0.2, rows)})
    return pl.concat([_frame(amounts).fill_nan(None), counts, categories(rng, rows)[:, :3]], how="horizontal")


def categories(rng: Generator, rows: int) -> pl.DataFrame:
    """Six categories of Zipf frequency."""
    shares = [1 / np.arange(1, size + 1) for size in (3, 8, 30, 5, 12, 50)]
    codes = [rng.choice(len(own), rows, p=own / own.sum()) for own in shares]
    return pl.DataFrame({f"c{place}": np.char.add("v", own.astype(str)) for place, own in enumerate(codes)})


NOISE: dict[str, Background] = {
    "normal, 2 columns": normal(2),
    "uniform, 3 columns": uniform(3),
    "normal, 8 columns": normal(8),
    "normal, 40 columns": normal(40),
    "mixed types": mixed,
    "categories": categories,
}
BACKGROUNDS = NOISE | {"correlated": correlated, "four clusters": blobs}


def plant(
    frame: pl.DataFrame, sizes: list[int], rng: Generator, *, spread: float = 0.03, share: float = 1.0
) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """Turns some rows into groups, and gives each row's group: 0 for none.

    A group gathers where one of its rows was, so it lies inside the majority. It has that row's categories, and numbers
    whose ranks differ from that row's by `spread`, as a standard deviation. It does so in a `share` of the columns.
    """
    groups = rng.permutation(np.repeat(np.arange(len(sizes) + 1), [frame.height - sum(sizes), *sizes]))
    sources = np.tile(np.arange(frame.height), (frame.width, 1))
    for group, size in enumerate(sizes, 1):
        centre = rng.choice(np.flatnonzero(groups == group))
        for place in rng.permutation(frame.width)[: round(share * frame.width)].tolist():
            column = frame.to_series(place)
            taken = np.full(size, centre)
            if column.dtype != pl.String and column[int(centre)] is not None:
                order = rng.permutation(np.flatnonzero(column.is_not_null()))
                order = order[np.argsort(column.to_numpy()[order], kind="stable")]
                ranks = np.abs(np.flatnonzero(order == centre) + rng.normal(0, spread * len(order), size))
                taken = order[(len(order) - 1 - np.abs(len(order) - 1 - ranks)).astype(np.int64)]
            sources[place, groups == group] = taken
    return pl.DataFrame([column[own] for column, own in zip(frame, sources, strict=True)]), groups


def random_questions(rows: int, sizes: list[int]) -> float:
    """The mean number of random picks, without repeats, until every group has been seen."""
    subsets = (np.arange(1, 2 ** len(sizes))[:, None] >> np.arange(len(sizes))) & 1
    return float(((-1) ** (subsets.sum(axis=1) + 1) * (rows + 1) / (subsets @ sizes + 1)).sum())

"""Problems whose true probability is known, so that the cost above the Bayes optimum can be measured.

They were fixed before the default recipe was tuned. Add kinds freely; changing one voids that.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from benchmarks.quality.cases import TARGET, Case, Floats

# The features, and each row's log-odds up to a constant.
Draw = tuple[list[NDArray[Any]], Floats]

SEEDS = (0, 1)
TEST_ROWS = 50_000


def additive(rng: Generator, rows: int) -> Draw:
    """Smooth curves of five features in twelve."""
    x = rng.normal(size=(12, rows))
    curves = 0.8 * x[0] + np.sin(1.5 * x[1]) + 0.35 * x[2] ** 2 + np.tanh(2 * x[3]) - 0.7 * np.abs(x[4])
    return list(x), curves


def interactions(rng: Generator, rows: int) -> Draw:
    """Products of five features in twelve, with weak main effects."""
    x = rng.normal(size=(12, rows))
    return list(x), 1.1 * x[0] * x[1] + 1.2 * x[2] * np.tanh(2 * x[3]) + 0.5 * x[4] + 0.6 * x[4] * (x[0] > 0)


def pockets(rng: Generator, rows: int) -> Draw:
    """Two boxes and a ball, each about 1% of the rows, hold most of the positives."""
    x = rng.uniform(size=(12, rows))
    corner = (x[0] > 0.88) & (x[1] < 0.1)
    box = (np.abs(x[2] - 0.4) < 0.08) & (x[3] > 0.75) & (x[0] < 0.3)
    ball = (x[1] - 0.6) ** 2 + (x[4] - 0.3) ** 2 < 0.06**2
    return list(x), 4.5 * corner + 4.0 * box + 3.5 * ball + 0.8 * x[3]


def categories(rng: Generator, rows: int) -> Draw:
    """Six categories, one with 1,000 values of Zipf frequency; two of them and two numbers are noise."""
    sizes = (1000, 30, 8, 4, 200, 6)
    codes = []
    for size in sizes:
        frequency = 1 / np.arange(1, size + 1)
        codes.append(rng.choice(size, rows, p=frequency / frequency.sum()))
    x = rng.normal(size=(4, rows))
    effects = rng.normal(0, 1.0, 1000)[codes[0]] + rng.normal(0, 0.7, 30)[codes[1]]
    effects += rng.normal(0, 0.6, (8, 4))[codes[2], codes[3]]
    slopes = 0.6 * x[0] + rng.normal(0, 0.5, 4)[codes[3]] * x[1]
    return [*(np.char.add("v", code.astype(str)) for code in codes), *x], effects + slopes


def sparse_linear(rng: Generator, rows: int) -> Draw:
    """Eight linear effects among sixty correlated features."""
    x = 0.85 * rng.normal(size=(60, rows)) + 0.5 * rng.normal(size=(6, rows))[np.arange(60) % 6]
    return list(x), np.array([0.9, -0.7, 0.6, -0.5, 0.4, 0.3, -0.25, 0.2]) @ x[:8]


def missing(rng: Generator, rows: int) -> Draw:
    """Being missing is a signal, alone and together with another feature."""
    x = rng.normal(size=(12, rows))
    gaps = rng.uniform(size=x.shape) < np.array([0.2, 0.1, 0.3, 0, 0.05, 0.4] * 2)[:, None]
    seen = np.where(gaps, 0, x)
    effects = 0.9 * seen[0] + 1.3 * gaps[0] - 0.7 * seen[1] + 0.8 * np.maximum(seen[2], 0) - 0.8 * gaps[2]
    return list(np.where(gaps, np.nan, x)), effects + 1.2 * gaps[1] * x[3] + 1.5 * (gaps[4] & gaps[5])


def rules(rng: Generator, rows: int) -> Draw:
    """Steps and conjunctions over skewed amounts, counts and flags, as in payment fraud."""
    amount = rng.lognormal(3.5, 1.2, rows)
    age = rng.exponential(400, rows).round()
    hour = rng.integers(0, 24, rows)
    tries = rng.poisson(0.7, rows)
    flags = (rng.uniform(size=(4, rows)) < 0.15).astype(np.int64)
    effects = 2.2 * ((amount > 150) & (age < 120)) + 1.6 * ((hour < 5) & (flags[0] == 1)) + 1.4 * (tries >= 3)
    effects += 2.0 * ((amount < 5) & (tries >= 1)) + 0.7 * flags[1] - 0.3 * np.log1p(age)
    return [amount, age, hour, tries, *flags, *rng.lognormal(size=(6, rows))], effects


def clusters(rng: Generator, rows: int) -> Draw:
    """Risk is high near four centres in five latent dimensions, seen through ten rotated features."""
    latent = rng.normal(size=(10, rows))
    centres = rng.normal(0, 1.0, (4, 5))
    distance = ((latent[None, :5] - centres[:, :, None]) ** 2).sum(axis=1)
    rotation = np.linalg.qr(rng.normal(size=(10, 10)))[0]
    return list(rotation @ latent), np.logaddexp(logsumexp(-0.7 * distance, axis=0), -5.5)


def small_mixed(rng: Generator, rows: int) -> Draw:
    """A weak signal of every sort, on few rows."""
    x = rng.normal(size=(10, rows))
    x[1] = 0.6 * x[0] + 0.8 * x[1]
    kind = rng.integers(0, 5, rows)
    effects = 0.6 * x[0] + 0.5 * np.maximum(x[1], 0) + 0.9 * (x[2] > 0.8) + 0.4 * x[3] * x[4]
    columns = [np.exp(x[0]), *x[1:], np.char.add("k", kind.astype(str))]
    return columns, effects + np.array([0, 0.6, -0.6, 0.3, 0])[kind]


@dataclass(frozen=True)
class Problem:
    draw: Callable[[Generator, int], Draw]
    rows: int = 20_000
    prior: float = 0.03

    def case(self, seed: int) -> Case:
        rng = np.random.default_rng([seed, *self.draw.__name__.encode()])
        columns, score = self.draw(rng, self.rows + TEST_ROWS)
        intercept = brentq(lambda shift: expit(score + shift).mean() - self.prior, -50, 50)
        truth = expit(score + intercept)
        labels = (rng.uniform(size=truth.size) < truth).astype(np.int64)
        table = pl.DataFrame({f"x{i}": column for i, column in enumerate(columns)} | {TARGET: labels})
        table = table.fill_nan(None)
        return Case(self.draw.__name__, seed, table[: self.rows], table[self.rows :], truth[self.rows :])


PROBLEMS = (
    Problem(additive),
    Problem(interactions),
    Problem(pockets),
    Problem(categories, prior=0.05),
    Problem(sparse_linear, rows=10_000),
    Problem(missing),
    Problem(rules, prior=0.02),
    Problem(clusters),
    Problem(small_mixed, rows=2_000, prior=0.08),
)


def synthetic_cases() -> Iterator[Case]:
    return (problem.case(seed) for problem in PROBLEMS for seed in SEEDS)

"""The protocol: how a data set is split, and the costs under which decisions on it are judged."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

Floats = NDArray[np.float64]

TARGET = "label"
COST_COLUMNS = ("cost_fp", "cost_fn", "cost_tp", "cost_tn")
TEST_SHARE = 0.3
MAX_TRAINING_ROWS = 40_000
LARGE_SET_ROWS = 15_000
SEEDS = (0, 1, 2, 3)
LARGE_SET_SEEDS = (0, 3)


@dataclass(frozen=True)
class Hints:
    """What a data scientist knows of a raw table's columns. Peers may be told it, and Breakeven never is."""

    codes: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()  # of no use as features
    time: str | None = None


@dataclass(frozen=True)
class Case:
    """One split of one data set. `truth` is each test row's true probability, where that is known."""

    name: str
    seed: int
    train: pl.DataFrame
    test: pl.DataFrame
    truth: Floats | None = None
    test_rows: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))  # positions in the data set
    hints: Hints = field(default_factory=Hints)

    @property
    def features(self) -> list[str]:
        return [name for name in self.train.columns if name != TARGET and name not in COST_COLUMNS]

    @property
    def labels(self) -> Floats:
        """The test rows' labels."""
        return self.test[TARGET].to_numpy().astype(np.float64)

    @property
    def ratios(self) -> tuple[float, ...]:
        """What a miss costs, in false alarms: two fixed ratios, and three that follow the imbalance."""
        share = float(self.train[TARGET].to_numpy().mean())
        imbalance = (1 - share) / share
        return 5.0, 20.0, 0.5 * imbalance, imbalance, 2 * imbalance

    def costs(self, rows: pl.DataFrame) -> Floats:
        """Shape (scenarios, 4, rows), cells as in `COST_COLUMNS`: each ratio, then any per-record costs."""
        scenarios = [np.outer([1.0, ratio, 0.0, 0.0], np.ones(rows.height)) for ratio in self.ratios]
        if set(COST_COLUMNS) <= set(rows.columns):
            scenarios.append(rows.select(COST_COLUMNS).to_numpy().T)
        return np.array(scenarios, dtype=np.float64)


@dataclass(frozen=True)
class Prediction:
    """What a method says of a case's test rows. Without `flags` of its own it gets the Bayes cut."""

    fit_seconds: float
    probability: Floats | None = None
    flags: NDArray[np.bool_] | None = None  # (scenarios, rows)


def split(name: str, table: pl.DataFrame, seed: int) -> Case:
    labels = table[TARGET].to_numpy()
    train, test = train_test_split(np.arange(table.height), test_size=TEST_SHARE, stratify=labels, random_state=seed)
    return Case(name, seed, table[train[:MAX_TRAINING_ROWS]], table[test], test_rows=test)


def read_folder(folder: Path) -> Iterator[Case]:
    """Every split of each `.csv` or `.csv.gz` file with a `label` column, in which 1 is the rare class."""
    for path in sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")]):
        table = pl.read_csv(path, infer_schema_length=None)
        if TARGET not in table.columns:
            continue
        name = path.name.removesuffix(".gz").removesuffix(".csv")
        for seed in LARGE_SET_SEEDS if table.height > LARGE_SET_ROWS else SEEDS:
            yield split(name, table, seed)

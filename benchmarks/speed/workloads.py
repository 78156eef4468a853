"""Seeded synthetic tables, and the reference model that every contender serves."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.environments import CACHE
from benchmarks.remarks import synthesize_remarks

TARGET = "label"
LARGE_BATCH = 50_000
# Named after this file's text, so that a change to the data or the model leaves no stale file in use.
FOLDER = CACHE / "speed" / hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]


@dataclass(frozen=True)
class Workload:
    """Labelled rows to train on and to calibrate on, and rows to score, with their true log-odds."""

    training: pl.DataFrame
    held_out: pl.DataFrame
    records: pl.DataFrame
    log_odds: np.ndarray


def synthesize(*, numbers: int, categories: int, training_rows: int, records: int) -> Workload:
    """Make rows with a rare positive class that depends on 20 features, with interactions."""
    rng = np.random.default_rng(0)
    rows = training_rows + records
    values = rng.normal(size=(rows, numbers)).round(4)
    columns = {f"x{i}": pl.Series(values[:, i]) for i in range(numbers)}
    effects = list(values.T)
    for i in range(categories):
        levels = (3, 8, 20, 50)[i % 4]
        codes = rng.integers(levels, size=rows)
        columns[f"c{i}"] = pl.Series([f"level_{level}" for level in range(levels)]).gather(codes)
        effects.append(rng.normal(size=levels)[codes])
    x = np.column_stack(effects[:20])
    signal = x @ np.linspace(0.8, 0.1, 20) + x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + np.abs(x[:, 3])
    log_odds = 2.5 * (signal - signal.mean()) / signal.std() - 5
    labels = pl.Series(TARGET, rng.random(rows) < expit(log_odds)).cast(pl.Int8)
    table = pl.DataFrame(columns)
    labelled = table.with_columns(labels)
    return Workload(
        labelled.head(training_rows), labelled.tail(min(records, 5_000)), table.tail(records), log_odds[training_rows:]
    )


@cache
def reference() -> Workload:
    return synthesize(numbers=20, categories=0, training_rows=20_000, records=LARGE_BATCH)


@cache
def wide() -> Workload:
    return synthesize(numbers=300, categories=0, training_rows=3_000, records=5_000)


@cache
def categorical() -> Workload:
    return synthesize(numbers=4, categories=16, training_rows=10_000, records=LARGE_BATCH)


@cache
def text_and_codes() -> Workload:
    """A remark of 200 characters, and then ten codes that are written as numbers."""
    rng = np.random.default_rng(0)
    training_rows, records = 20_000, 5_000
    remarks, signal = synthesize_remarks(training_rows + records, rng)
    columns = {"remarks": remarks}
    for i, size in enumerate((10, 30, 60, 100, 150, 300, 500, 1_000, 2_000, 4_000)):
        codes = (size * rng.random(len(remarks)) ** 2).astype(np.int64)
        columns[f"code{i}"] = pl.Series(100_000 + rng.permutation(10 * size)[codes])
        signal = signal + rng.normal(0, 0.5, size)[codes]
    log_odds = signal - signal.mean() - 4
    table = pl.DataFrame(columns)
    labelled = table.with_columns(pl.Series(TARGET, rng.random(len(table)) < expit(log_odds)).cast(pl.Int8))
    return Workload(labelled.head(training_rows), labelled.tail(records), table.tail(records), log_odds[training_rows:])


@cache
def reference_files() -> Path:
    """Return a folder with the reference rows as arrays, and their LightGBM model as `model.txt`."""
    if not (FOLDER / "model.txt").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        workload = reference()
        x = workload.training.drop(TARGET).to_numpy()
        y = workload.training[TARGET].to_numpy()
        np.savez(FOLDER / "rows.npz", x=x, y=y, records=workload.records.to_numpy(order="c"))
        settings = {"objective": "binary", "num_leaves": 31, "max_depth": 8, "learning_rate": 0.05}
        repeatable = {"seed": 0, "deterministic": True, "num_threads": 1, "verbose": -1}
        rows = lightgbm.Dataset(x, y, feature_name=workload.records.columns)
        lightgbm.train(settings | repeatable, rows, num_boost_round=300).save_model(FOLDER / "model.txt")
    return FOLDER


@cache
def reference_model() -> lightgbm.Booster:
    return lightgbm.Booster(model_file=reference_files() / "model.txt")


@cache
def reference_log_odds() -> np.ndarray:
    """LightGBM's own answers for the reference records."""
    return np.asarray(reference_model().predict(reference().records.to_numpy(), raw_score=True))

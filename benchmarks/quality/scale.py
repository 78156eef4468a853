"""`python -m benchmarks.quality.scale ROWS COLUMNS [--text]` times one default training on two cores."""

import argparse
import resource
import sys
import time

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.quality.cases import TARGET, Floats
from benchmarks.remarks import synthesize_remarks
from breakeven._base.logits import softmax
from breakeven.model.encode import encode_dataset
from breakeven.model.scorer import Scorer
from breakeven.tables.table import Table
from breakeven.training.options import TrainingOptions
from breakeven.training.train import train

_CATEGORY_SIZES = (5, 30, 2000)
_NEW_ROWS = 200_000


def generate(rows: int, columns: int, seed: int, *, with_text: bool) -> tuple[Table, Floats]:
    """Three categories and then numbers, with about 5% positive; and each row's true probability."""
    rng = np.random.default_rng(seed)
    codes = [rng.integers(size, size=rows) for size in _CATEGORY_SIZES]
    x = [rng.normal(size=rows) for _ in range(columns - len(codes))]
    weak = sum(x[4:]) / np.sqrt(2 * len(x))
    log_odds = x[0] + np.sin(2 * x[1]) + 0.7 * x[2] * x[3] + weak + 0.4 * sum(np.sin(own) for own in codes) - 4
    features = [*("c" + pl.Series(own).cast(pl.String) for own in codes), *map(pl.Series, x)]
    if with_text:
        remarks, effects = synthesize_remarks(rows, rng)
        features.append(remarks)
        log_odds += effects
    truth = expit(log_odds)
    labels = pl.Series(rng.random(rows) < truth).cast(pl.Float64)
    return Table({f"x{i}": column for i, column in enumerate(features)} | {TARGET: labels}), truth


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality.scale", description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("columns", type=int, help="7 or more")
    parser.add_argument("--text", action="store_true", help="add a column with 200 characters of text")
    arguments = parser.parse_args()
    table, _ = generate(arguments.rows, arguments.columns, seed=0, with_text=arguments.text)
    start = time.perf_counter()
    model = train(table, TrainingOptions(target=TARGET), cores=2).model
    seconds = time.perf_counter() - start
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    new, truth = generate(_NEW_ROWS, arguments.columns, seed=1, with_text=arguments.text)
    mean = softmax(Scorer(model).logits(encode_dataset(new, model.features)))[:, 1].mean()
    print(f"{seconds:.1f} s, peak memory {peak_bytes / 1e9:.2f} GB with the table")
    print(f"mean probability on new rows {mean:.4f}, true {truth.mean():.4f}")


if __name__ == "__main__":
    main()

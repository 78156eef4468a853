"""`python -m benchmarks.quality.rare_codes FILE` prints what it costs to keep rare codes out of a model."""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.quality import report
from benchmarks.quality.cases import TARGET, Case, Prediction, split
from benchmarks.quality.measures import real_measures
from benchmarks.quality.product import table_of
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing import codes
from breakeven.training.train import train

LEAST_ROWS = (1, 2, 5)


def measure(case: Case, least_rows: int) -> list[str]:
    """Scores the out-of-fold predictions of the training rows. The test rows take no part."""
    with patch.object(codes, "MIN_CODE_ROWS", least_rows):
        evidence = train(table_of(case.train), TrainingOptions(target=TARGET, validation="random")).evidence
    held_out = replace(case, test=pl.DataFrame({TARGET: evidence.labels}))
    weights = np.ones((1, len(evidence.labels)), np.float32)
    savings = real_measures(held_out, Prediction(0.0, evidence.probabilities[:, 1]), weights)["savings"]
    return [str(least_rows), f"{savings[0]:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality.rare_codes", description=__doc__)
    parser.add_argument("file", type=Path, help="a Parquet file with a column `label`")
    path = parser.parse_args().file
    case = split(path.stem, pl.read_parquet(path), seed=0)
    rows = [measure(case, least_rows) for least_rows in LEAST_ROWS]
    print(report.table(f"Rare codes in {case.name}", ["least rows", "savings on held-out training rows"], rows))


if __name__ == "__main__":
    main()

"""`python -m benchmarks.quality.monotone FOLDER` prints what monotone features cost on the credit sets in it."""

import argparse
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from benchmarks.quality import report
from benchmarks.quality.cases import TARGET, Case, Floats, Prediction, read_folder
from benchmarks.quality.measures import real_measures, row_weights
from benchmarks.quality.product import table_of
from breakeven._base.logits import softmax
from breakeven.model.encode import encode_dataset
from breakeven.model.form import Model
from breakeven.model.scorer import Scorer
from breakeven.training.options import TrainingOptions
from breakeven.training.train import train

Directions = dict[str, Literal[-1, 1]]

# What a lender would state, going by the columns' meanings alone. The first of each set is the one that is raised.
DIRECTIONS: dict[str, Directions] = {
    "german_credit": {"amount": 1, "duration": 1, "installment_rate": 1, "age": -1},
    "mortgage_denial": {"pirat": 1, "hirat": 1, "lvrat": 1, "chist": 1, "mhist": 1, "phist": 1, "unemp": 1},
    "pakdd_credit": {
        "personal_net_income": -1,
        "partner_income": -1,
        "age": -1,
        "months_in_residence": -1,
        "months_in_the_job": -1,
    },
}
RAISE = 1.2


def probabilities(model: Model, rows: pl.DataFrame) -> Floats:
    return softmax(Scorer(model).logits(encode_dataset(table_of(rows), model.features)))[:, 1]


def measure(case: Case, weights: np.ndarray, *, is_monotone: bool) -> tuple[Floats, float]:
    """The test rows' savings with their bootstrap draws, and the share that a raise moves the wrong way."""
    directions = DIRECTIONS[case.name]
    options = TrainingOptions(target=TARGET, seed=case.seed, monotone=directions if is_monotone else None)
    model = train(table_of(case.train.select(*case.features, TARGET)), options).model
    before = probabilities(model, case.test)
    name, direction = next(iter(directions.items()))
    after = probabilities(model, case.test.with_columns(pl.col(name) * RAISE))
    savings = real_measures(case, Prediction(0.0, before), weights[:, case.test_rows])["savings"]
    return savings, float(np.mean(direction * (after - before) < 0))


def measure_set(name: str, splits: list[Case]) -> list[str]:
    weights = row_weights(name, 1 + max(case.test_rows.max() for case in splits))
    savings = []
    wrong_shares = []
    for is_monotone in (False, True):
        by_split = [measure(case, weights, is_monotone=is_monotone) for case in splits]
        savings.append(np.mean([split_savings for split_savings, _ in by_split], axis=0))
        wrong_shares.append(np.mean([share for _, share in by_split]))
    free, held = savings
    lost = free - held
    wrong = f"{wrong_shares[0]:.1%} and {wrong_shares[1]:.1%}"
    count = str(len(DIRECTIONS[name]))
    return [name, count, f"{free[0]:.3f}", f"{held[0]:.3f}", f"{lost[0]:+.3f} ± {lost[1:].std():.3f}", wrong]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality.monotone", description=__doc__)
    parser.add_argument("folder", type=Path)
    cases = [case for case in read_folder(parser.parse_args().folder) if case.name in DIRECTIONS]
    rows = [measure_set(name, list(splits)) for name, splits in groupby(cases, key=lambda case: case.name)]
    header = ["set", "monotone features", "savings without", "with", "lost", "moved the wrong way, without and with"]
    print(report.table("What monotone features cost", header, rows))


if __name__ == "__main__":
    main()

"""Trains and scores through the library's own code, as the service does."""

import time

import polars as pl

from benchmarks.quality.cases import TARGET, Case, Prediction
from breakeven._base.logits import softmax
from breakeven.model.encode import encode_dataset
from breakeven.model.scorer import Scorer
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import from_frame
from breakeven.tables.table import Table
from breakeven.training.options import Effort, TrainingOptions
from breakeven.training.train import train

TITLES: dict[Effort, str] = {"default": "Breakeven", "fast": 'Breakeven, effort "fast"'}


def table_of(frame: pl.DataFrame) -> Table:
    return typed_table(from_frame(frame), ReadOptions())


def predict(case: Case, effort: Effort) -> Prediction:
    """On one core, like the peers. The CPU time includes typing the table, the evidence and every check."""
    start = time.process_time()
    table = table_of(case.train.select(*case.features, TARGET))
    model = train(table, TrainingOptions(target=TARGET, seed=case.seed, effort=effort)).model
    seconds = time.process_time() - start
    rows = encode_dataset(table_of(case.test), model.features)
    return Prediction(seconds, softmax(Scorer(model).logits(rows))[:, 1])

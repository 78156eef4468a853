"""CPU time and peak memory on 100,000 rows, each study in a process of its own."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable

import numpy as np
import polars as pl
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks.labelling.discovery import discovery_of, questions
from benchmarks.labelling.planted import mixed, normal, plant, random_questions
from benchmarks.quality.cases import TARGET
from benchmarks.quality.product import table_of
from benchmarks.quality.report import table
from breakeven._base.deadline import Deadline
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.policy.spec import PolicySpec
from breakeven.scoring.in_memory import InMemoryValidationData
from breakeven.studies.labelling.curves import LabellingBudget, learning_curves
from breakeven.studies.labelling.queue import label_queue
from breakeven.training.options import TrainingOptions
from breakeven.training.train import train

ROWS = 100_000
GROUPS = [20, 100, 500]
TERMS = PolicySpec(costs={"ratio": 20.0})
OPTIONS = TrainingOptions(target=TARGET)


def rows() -> pl.DataFrame:
    """Twenty columns of every type, and a label."""
    rng = np.random.default_rng(0)
    numbers = normal(11)(rng, ROWS).rename(lambda name: f"n{name}")
    x = numbers.to_numpy().T
    labels = pl.DataFrame({TARGET: rng.binomial(1, expit(x[0] + np.sin(2 * x[1]) + x[2] * x[3] - 4))})
    return pl.concat([numbers, mixed(rng, ROWS), labels], how="horizontal")


def queue() -> Callable[[], str]:
    known = table_of(rows()[:3000])
    pool = table_of(rows())
    decider = InMemoryValidationData(train(known, OPTIONS), known, TARGET).build_decider(TERMS)

    def run() -> str:
        read = [encode_dataset_with_readers(each, decider.readers) for each in (pool, known)]
        return f"{len(label_queue(decider, *read, size=1000, seed=0, deadline=Deadline())[0]):,} rows picked"

    return run


def discovery() -> Callable[[], str]:
    frame, groups = plant(rows().drop(TARGET), GROUPS, np.random.default_rng(0))
    needed = random_questions(ROWS, GROUPS)
    return lambda: f"{questions(discovery_of(frame), groups, needed):.0f} questions, where random needs {needed:,.0f}"


def curves() -> Callable[[], str]:
    labelled = table_of(rows())
    return lambda: f"{len(learning_curves(labelled, OPTIONS, TERMS, LabellingBudget(), Deadline()).curves)} curves"


def measured(prepare: Callable[[], Callable[[], str]]) -> list[str]:
    with threadpool_limits(1):
        run = prepare()
        start = time.process_time()
        outcome = run()
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return [prepare.__name__, f"{seconds:.0f}", f"{peak:.0f}", outcome]


def report() -> str:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        found = pool.map(measured, [queue, discovery, curves], chunksize=1)
    return table(f"{ROWS:,} rows of 20 columns", ["study", "CPU, s", "peak memory, MB", "outcome"], found)

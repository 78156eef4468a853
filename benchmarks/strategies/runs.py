"""One strategy on one split: trained as the service trains it, and judged on test rows that it never saw."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from benchmarks.quality.cases import TARGET, Case, Floats, Prediction
from benchmarks.quality.measures import real_measures
from benchmarks.quality.product import table_of
from breakeven._base.logits import softmax
from breakeven.model.encode import encode_dataset
from breakeven.model.scorer import Scorer
from breakeven.studies.comparison.compare import scoring_microseconds
from breakeven.training.ensemble.cross_fitting import fit_ensemble
from breakeven.training.ensemble.fit_result import check_stored_form
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.feature_selection import choose_model_features
from breakeven.training.strategies.method import build_method
from breakeven.training.validation.sample import TrainingSample


@dataclass(frozen=True)
class Run:
    """`flags` are those of the raw score at its own cut. Times are CPU times."""

    probability: Floats
    flags: NDArray[np.bool_]
    fit_seconds: float
    score_microseconds: float


def run(case: Case, strategy: str) -> Run:
    """One fit serves every cost ratio, so `cost_weights` and `adacost` get the ratio 20."""
    own = {"cost_weights": {"false_negative": 20}, "adacost": {"cost_ratio": 20}}.get(strategy)
    options = TrainingOptions(target=TARGET, seed=case.seed, strategy=strategy, strategy_options=own)
    table = table_of(case.train.select(*case.features, TARGET))
    labels = read_labels(table, options)
    with threadpool_limits(1):
        features, _left_out = choose_model_features(table, labels.rows, options)
        sample = TrainingSample.from_table(table, features, labels, options)
        started = time.process_time()
        outcome = fit_ensemble(sample, build_method(sample, options), 1, lambda share: None)
        seconds = time.process_time() - started
        check_stored_form(outcome, sample.rows)
        rows = encode_dataset(table_of(case.test), sample.features)
        assert outcome.uncorrected_logits is not None
        flags = outcome.uncorrected_logits(rows)[:, 1] > 0
    probability = softmax(Scorer(outcome.model).logits(rows))[:, 1]
    return Run(probability, flags, seconds, scoring_microseconds(outcome.model, rows))


def measures_of(case: Case, found: Run, weights: NDArray[np.float32]) -> dict[str, Floats]:
    """As `real_measures` gives them: the value, and then its value in each bootstrap draw."""
    measures = real_measures(case, Prediction(found.fit_seconds, found.probability), weights)
    uncorrected = real_measures(case, Prediction(0, flags=found.flags), weights)["savings"]
    totals = np.array([found.probability, case.labels], np.float32) @ weights.T
    timed = np.full(len(weights), found.score_microseconds)
    return measures | {"uncorrected": uncorrected, "level": totals[0] / totals[1], "microseconds": timed}


def save_run(path: Path, found: Run) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **asdict(found))


def load_run(path: Path) -> Run:
    with np.load(path) as arrays:
        return Run(**{name: arrays[name][()] for name in arrays})

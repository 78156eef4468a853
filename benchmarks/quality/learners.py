"""`python -m benchmarks.quality.learners FOLDER [TABLE...]` prints what each base learner of the default earns.

It reads only training rows. Every learner is cross-fitted once, and only the blend is fitted again for each variant.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import expit

from benchmarks.quality import product, report
from benchmarks.quality.cases import TARGET, Case, Floats, Prediction, read_folder, split
from benchmarks.quality.measures import real_measures, row_weights
from benchmarks.quality.product import table_of
from benchmarks.quality.synthetic import PROBLEMS
from breakeven.model.form import BaseLearner, Layer, Model, Network, count_scores
from breakeven.studies.comparison.compare import scoring_microseconds
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, Estimator, FitLearner, StoredScore
from breakeven.training.ensemble.cross_fitting import fit_ensemble
from breakeven.training.ensemble.default import DefaultEnsemble, ShiftedEstimator, WeightedLearner
from breakeven.training.ensemble.stack import Blend, LearnerScores, OutOfFoldScores, fit_weighted_blend
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions
from breakeven.training.strategies.plain_learners import PlainLearnerName, fit_plain
from breakeven.training.validation.prepare import prepare_sample
from breakeven.training.validation.sample import TrainingSample


class Variant(NamedTuple):
    """The default ensemble less some learners, whose prior weight may go to a learner of scikit-learn's."""

    dropped: tuple[str, ...]
    substitute: PlainLearnerName | None = None


VARIANTS = {
    "curves": Variant(("curves",)),
    "broad boosting": Variant(("broad boosting",)),
    "sharp boosting": Variant(("sharp boosting",)),
    "forest": Variant(("forest",)),
    "neighbours": Variant(("neighbours",)),
    "networks": Variant(("networks",)),
    "curves, for scikit-learn's logistic regression": Variant(("curves",), "logistic"),
    "both boostings, for scikit-learn's": Variant(("broad boosting", "sharp boosting"), "boosting"),
}


def fit_substitute(name: PlainLearnerName, problem: BinaryProblem, rng: Generator) -> Estimator:
    return ShiftedEstimator(fit_plain(name, problem, rng), -problem.base_logit)


def only(out_of_fold: OutOfFoldScores, indices: list[int]) -> OutOfFoldScores:
    return replace(out_of_fold, scores=[out_of_fold.scores[index] for index in indices])


class Recorder(DefaultEnsemble):
    """The default ensemble with the substitutes beside it. It keeps their scores, fitting times and stored forms."""

    def __init__(self, sample: TrainingSample) -> None:
        super().__init__(sample, "default")
        substitutes = [variant.substitute for variant in VARIANTS.values() if variant.substitute is not None]
        learners = self.learners + [WeightedLearner(name, partial(fit_substitute, name), 0) for name in substitutes]
        self.learners = [each._replace(fit=partial(self._fit_timed, each.name, each.fit)) for each in learners]
        self.seconds: dict[str, float] = defaultdict(float)
        self.out_of_fold: list[OutOfFoldScores] = []  # what the final blend is fitted on, and then each fold's
        self.stored: list[StoredScore] = []

    def _fit_timed(self, name: str, fit: FitLearner, problem: BinaryProblem, rng: Generator) -> Estimator:
        start = time.process_time()
        estimator = fit(problem, rng)
        self.seconds[name] += time.process_time() - start
        return estimator

    def blend(self, out_of_fold: OutOfFoldScores) -> Blend:
        self.out_of_fold.append(out_of_fold)
        return EveryLearner(out_of_fold, self.stored)


class EveryLearner:
    """A `Blend` that only serves to store each learner's best candidate, and to note those in `stored`."""

    bias = 0.0

    def __init__(self, out_of_fold: OutOfFoldScores, stored: list[StoredScore]) -> None:
        self._out_of_fold = out_of_fold
        self._stored = stored

    def logits(self, scores: LearnerScores) -> Floats:
        return np.zeros(scores[0].shape[1])

    uncorrected = logits

    def terms(self, estimators: list[Estimator], index_column: ColumnIndexer) -> list[tuple[float, StoredScore]]:
        for index, estimator in enumerate(estimators):
            alone = fit_weighted_blend(only(self._out_of_fold, [index]), np.ones(1))
            self._stored += [stored for _, stored in alone.terms([estimator], index_column)]
        return [(0.0, stored) for stored in self._stored]


def held_out_probabilities(recorder: Recorder, variant: Variant) -> Floats:
    """Blends each fold's rows by weights that were fitted on the others'."""
    prior_weights = {learner.name: learner.prior_weight for learner in recorder.learners}
    freed = sum(prior_weights.get(name, 0) for name in variant.dropped)
    prior_weights |= dict.fromkeys(variant.dropped, 0) | {variant.substitute: freed}
    weights = np.array([prior_weights[learner.name] for learner in recorder.learners])
    kept = np.flatnonzero(weights).tolist()
    every_row, *by_fold = (only(out_of_fold, kept) for out_of_fold in recorder.out_of_fold)
    logits = np.empty(len(every_row.is_positive))
    for fold in by_fold:
        blend = fit_weighted_blend(fold, weights[kept] / weights.sum())
        logits[~fold.is_used] = blend.logits([scores[:, ~fold.is_used] for scores in fold.scores])
    return np.asarray(expit(logits))


def scoring_times(model: Model, recorder: Recorder, rows: Floats) -> dict[str, float]:
    """What each learner adds to the microseconds that the model's columns take for a record."""

    def time_with(members: list[BaseLearner]) -> float:
        stack = Layer(np.ones((count_scores(members), 1)), np.zeros(1))
        return scoring_microseconds(msgspec.structs.replace(model, members=tuple(members), stack=stack), rows)

    columns_alone = time_with([Network(np.zeros(1, np.int64), (Layer(np.ones((1, 1)), np.zeros(1)),))])
    return {
        learner.name: time_with(stored.base_learners) - columns_alone
        for learner, stored in zip(recorder.learners, recorder.stored, strict=True)
    }


def measure(case: Case) -> dict[str, Floats]:
    """By variant: the fitting seconds and scoring microseconds that it saves, then the savings lost in each draw."""
    table = table_of(case.train.select(*case.features, TARGET))
    options = TrainingOptions(target=TARGET, validation="random").resolve_columns(table.columns)
    sample = prepare_sample(table, read_labels(table, options), options).sample
    recorder = Recorder(sample)
    model = fit_ensemble(sample, recorder, 1, lambda share: None).model
    microseconds = scoring_times(model, recorder, sample.rows)

    labels = pl.DataFrame({TARGET: recorder.out_of_fold[0].is_positive.astype(np.int64)})
    held_out = replace(case, test=labels)
    weights = row_weights(case.name, labels.height)

    def savings(variant: Variant) -> Floats:
        return real_measures(held_out, Prediction(0.0, held_out_probabilities(recorder, variant)), weights)["savings"]

    def saved(costs: dict[str, float], variant: Variant) -> float:
        return sum(costs.get(name, 0.0) for name in variant.dropped) - costs.get(variant.substitute or "", 0.0)

    with_all = savings(Variant(()))
    return {
        title: np.append([saved(recorder.seconds, variant), saved(microseconds, variant)], with_all - savings(variant))
        for title, variant in VARIANTS.items()
    }


def describe_loss(measures: list[dict[str, Floats]], title: str) -> str:
    if not measures:
        return ""
    lost = np.array([each[title][2:] for each in measures])
    mean = lost.mean(axis=0)
    return f"{mean[0]:+.4f} ± {mean[1:].std():.4f}, at most {lost[:, 0].max():.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality.learners", description=__doc__)
    parser.add_argument("folder", type=Path, help="of .csv or .csv.gz files with a label column of 0 and 1")
    parser.add_argument("tables", type=Path, nargs="*", help="raw tables, as Parquet files with such a column")
    arguments = parser.parse_args()
    product.predict(PROBLEMS[-1].case(0), "default")  # compiles the kernels, which no learner's time should carry
    sets = [measure(case) for case in read_folder(arguments.folder) if case.seed == 0]
    tables = [measure(split(path.stem, pl.read_parquet(path), seed=0)) for path in arguments.tables]
    rows = []
    for title in VARIANTS:
        seconds, microseconds = np.mean([each[title][:2] for each in sets], axis=0)
        rows.append(
            [title, describe_loss(sets, title), describe_loss(tables, title), f"{seconds:.2f}", f"{microseconds:.2f}"]
        )
    header = ["taken out", "savings lost on the sets", "on the raw tables", "fit saved, s", "scoring saved, µs"]
    print(report.table("What each base learner earns", header, rows))


if __name__ == "__main__":
    main()

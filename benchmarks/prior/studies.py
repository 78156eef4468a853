"""Trained models, each kept as its evidence and its scores on rows that it never saw."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from benchmarks.environments import CACHE
from benchmarks.prior.drifts import DRIFTS, Rows, ranked_numbers
from benchmarks.prior.traffic import Pool, Subject
from benchmarks.quality.cases import TARGET, Case, read_folder
from benchmarks.quality.product import table_of
from benchmarks.quality.synthetic import PROBLEMS, SEEDS, Problem
from breakeven._base.arrays import Floats, Ints
from breakeven._base.logits import softmax
from breakeven._base.serialisation import pack, unpack
from breakeven.model.encode import encode_dataset
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.scorer import Scorer
from breakeven.training.options import TrainingOptions
from breakeven.training.train import train

FOLDER = CACHE / "prior"
# The estimator's constants were chosen on these, so they are left out of the report.
TUNED_ON = frozenset(
    {"abalone19", "bank_marketing", "email_spam", "mortgage_denial", "resume_callback", "solar_flare", "tv_churn"}
    | {"wine_red4", "additive", "pockets", "sparse_linear", "small_mixed"}
)

_POOL_ROWS = 300_000
_DRIFTED_ROWS = 100_000


class Study(msgspec.Struct, frozen=True):
    """`scores` and `labels` are of fresh rows; `drifted` has the scores of the first of those after each drift."""

    name: str
    evidence: OutOfFoldPredictions
    ratios: tuple[float, ...]
    scores: Floats
    labels: Ints
    drifted: dict[str, Floats]

    def subject(self) -> Subject:
        drifted = {name: Pool.of(scores, self.labels) for name, scores in self.drifted.items()}
        return Subject(self.evidence, self.ratios, Pool.of(self.scores, self.labels), drifted)


@dataclass(frozen=True)
class Rarity:
    """A training table with so few positives. Dropping positives at random leaves each class as it looks."""

    rows: int
    prior: float
    seeds: tuple[int, ...]  # not those of any other


RARITIES = (Rarity(10_000, 0.005, (2, 3)), Rarity(50_000, 0.001, (4,)))


def real_studies(folder: Path, *, tuning: bool) -> Iterator[Study]:
    for case in read_folder(folder):
        if (case.name in TUNED_ON) == tuning:
            digest = hashlib.sha256(case.train.write_csv().encode()).hexdigest()[:12]
            yield _cached(f"{case.name}-{case.seed}-{digest}", partial(replace, case))


def synthetic_studies(rarity: Rarity | None, *, tuning: bool) -> Iterator[Study]:
    """At each problem's own size and prior, or else at `rarity`."""
    for problem in PROBLEMS:
        name = problem.draw.__name__
        if (name in TUNED_ON) == tuning:
            for seed in rarity.seeds if rarity else SEEDS:
                yield _cached(f"{name}-{seed}", partial(_with_pool, problem, seed, rarity))


def _with_pool(problem: Problem, seed: int, rarity: Rarity | None) -> Case:
    case = replace(problem, rows=_POOL_ROWS).case(seed)
    pool = case.train
    rest = case.test
    if rarity is None:
        return Case(case.name, seed, rest[: problem.rows], pool)
    positives = rest.filter(pl.col(TARGET) == 1)[: round(rarity.rows * rarity.prior)]
    # The pool gives up what negatives the rest is short of.
    both = pl.concat([rest, pool])
    last = int(np.searchsorted(np.cumsum(both[TARGET].to_numpy() == 0), rarity.rows - positives.height)) + 1
    table = pl.concat([positives, both[:last].filter(pl.col(TARGET) == 0)])
    return Case(case.name, seed, table.sample(fraction=1, shuffle=True, seed=seed), both[max(last, rest.height) :])


def _cached(key: str, case: Callable[[], Case]) -> Study:
    path = FOLDER / f"{key}.json.gz"
    if not path.exists():
        print(f"Training {key}", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".partial")
        unfinished.write_bytes(pack(_study(case())))
        unfinished.replace(path)
    return unpack(path.read_bytes(), Study)


def _study(case: Case) -> Study:
    fitted = train(table_of(case.train.select(*case.features, TARGET)), TrainingOptions(target=TARGET, seed=case.seed))
    scorer = Scorer(fitted.model)
    rng = np.random.default_rng(case.seed)
    values = encode_dataset(table_of(case.test), scorer.features)
    labels = case.labels.astype(np.int64)

    def scored(rows: Floats) -> Floats:
        return softmax(scorer.logits(rows))[:, 1]

    drifted = {}
    if len(labels) >= _DRIFTED_ROWS:
        rows = Rows(values[:_DRIFTED_ROWS], labels[:_DRIFTED_ROWS], ranked_numbers(scorer, values))
        drifted = {name: scored(drift(rows, rng)) for name, drift in DRIFTS.items()}
    return Study(case.name, fitted.evidence, case.ratios, scored(values), labels, drifted)

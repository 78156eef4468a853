"""How often constraints hold on new records, and what they cost: `python -m benchmarks.constraints`.

Scores are known, so nothing is trained. Each seed draws a labelled file, solves a policy on it, and takes that
policy's true rates from a large sample in which each row counts for every class by its true probability.
"""

import argparse
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import softmax

from breakeven._base.arrays import Floats, Ints
from breakeven.decision.choice import ACTION
from breakeven.decision.chooser import Chooser
from breakeven.errors import InvalidInput
from breakeven.evaluation.sample import Sample
from breakeven.model.encode import infer_feature
from breakeven.model.form import Feature
from breakeven.policy.solve import Solution, solve
from breakeven.policy.spec import PolicySpec
from breakeven.tables.table import Table

_TRUTH_ROWS = 60_000
_ORACLE_ROWS = 300_000
_SEPARATION = 2.0  # between a rare class's signal and the others', in standard deviations


@dataclass(frozen=True)
class World:
    """Equally large segments, with a row of `priors` for each. A file has `rows`, and keeps `kept` of the first class.

    If `is_weighted`, its weights undo that thinning. Otherwise a policy has to state the prior.
    """

    priors: tuple[tuple[float, ...], ...]
    rows: int
    kept: float = 1.0
    is_weighted: bool = False

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(f"c{index}" for index in range(len(self.priors[0])))

    def stated_prior(self) -> dict[str, Any] | None:
        by_segment = [dict(zip(self.classes, shares, strict=True)) for shares in self.priors]
        if len(by_segment) > 1:
            values = {f"s{index}": shares for index, shares in enumerate(by_segment)}
            return {"by": "segment", "values": values, "default": by_segment[0]}
        return None if self.kept == 1 or self.is_weighted else by_segment[0]


class LabelledFile:
    """The `ValidationData` of a file from a world. Its scores are the true probabilities within that file."""

    target = "label"

    def __init__(self, world: World, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.classes = world.classes
        class_count = len(self.classes)
        kept = np.array([world.kept] + [1.0] * (class_count - 1))
        cells = np.array(world.priors) * kept
        self.segments, self.labels = np.divmod(
            rng.choice(cells.size, world.rows, p=cells.ravel() / cells.sum()), class_count
        )
        self.log_likelihoods = _draw_log_likelihoods(rng, self.labels, class_count)
        self._weights = 1 / kept[self.labels] if world.is_weighted else np.ones(world.rows)
        shares = np.array(world.priors) if world.is_weighted else cells
        self._logits = self.log_likelihoods + np.log(shares)[self.segments]
        self.training_priors = self.default_priors = shares.sum(axis=0) / shares.sum()
        names = pl.Series([f"s{index}" for index in range(len(cells))])
        self._table = Table(
            {"amount": pl.Series(rng.lognormal(4.5, 1, world.rows)), "segment": names.gather(self.segments)}
        )
        self.column_names = list(self._table.columns)

    def feature(self, name: str) -> Feature:
        return infer_feature(name, self._table)

    def has_columns(self, names: Collection[str]) -> bool:
        return set(names) <= set(self.column_names)

    def sample(self, names: Collection[str] = ()) -> Sample:
        return Sample(np.arange(len(self.labels)), self.labels, self._weights, self._logits, self._table)


def _draw_log_likelihoods(rng: np.random.Generator, labels: Ints, class_count: int) -> Floats:
    """Each class but the first raises a normal signal of its own. Returns (rows, classes), against the first class."""
    signals = rng.normal(_SEPARATION * np.eye(class_count)[labels])
    log_likelihoods = _SEPARATION * signals - _SEPARATION**2 / 2
    log_likelihoods[:, 0] = 0
    return log_likelihoods


class Truth:
    """New records from a world, drawn with equal classes and weighted back, so that rare classes are well covered."""

    def __init__(self, world: World) -> None:
        class_count = len(world.classes)
        balanced = World(((1 / class_count,) * class_count,) * len(world.priors), _TRUTH_ROWS)
        rows = LabelledFile(balanced, seed=2**31)
        masses = softmax(rows.log_likelihoods, axis=1) * np.array(world.priors)[rows.segments]
        self._masses = masses / masses.sum()  # (rows, classes)
        self._rows = rows

    def decide(self, chooser: Chooser, world: World) -> tuple[Floats, float]:
        """The share of records by (action, class), and the cost per record, for a policy that was solved in `world`."""
        shares = np.array(world.priors)
        if not world.is_weighted:
            shares[:, 0] *= world.kept
        fields = self._rows.sample().read_field_values(chooser)
        logits = self._rows.log_likelihoods + np.log(shares)[self._rows.segments]
        actions = chooser.choose(logits, fields)[ACTION].astype(np.int64)
        confusion = np.stack([np.bincount(actions, mass, len(chooser.prices)) for mass in self._masses.T], axis=1)
        costs = np.broadcast_to(chooser.costs_of(fields), (len(actions), *chooser.prices.shape))
        return confusion, float((costs[np.arange(len(actions)), actions] * self._masses).sum())


def true_rates(solution: Solution, confusion: Floats) -> list[float]:
    """The rate that each constraint bounds."""
    actions = solution.chooser.compiled_policy.costs.actions
    flagged = confusion[1:].sum(axis=0)
    rates = {
        "min_recall": flagged[-1] / confusion[:, -1].sum(),
        "min_precision": flagged[-1] / flagged.sum() if flagged.any() else 1.0,
        "max_false_positive_rate": flagged[:-1].sum() / confusion[:, :-1].sum(),
    }
    return [
        float(rates[result.constraint] if result.action is None else confusion[actions.index(result.action)].sum())
        for result in solution.constraints
    ]


def binary(prior: float, rows: int, kept: float = 1.0, *, is_weighted: bool = False) -> World:
    return World(((1 - prior, prior),), rows, kept, is_weighted)


def nine_caps() -> tuple[World, dict[str, Any], dict[str, Any]]:
    """Nine rare classes, each with an action of its own that also helps a little with the others."""
    world = World(((0.82,) + (0.02,) * 9,), 10_000)
    actions = {"none": dict(zip(world.classes, [0] + [100] * 9, strict=True))}
    for own in range(1, 10):
        costs = [1] + [1 if label == own else 10 for label in range(1, 10)]
        actions[f"a{own}"] = dict(zip(world.classes, costs, strict=True))
    return world, {"actions": actions}, {"max_rate": {f"a{own}": 0.01 for own in range(1, 10)}}


_BY_AMOUNT = {
    "actions": {
        "approve": {"c0": 0, "c1": "amount"},
        "review": {"c0": 4, "c1": 4},
        "block": {"c0": "0.1 * amount + 2", "c1": 0},
    }
}
_LARGE = binary(0.05, 50_000)
_SMALL = binary(0.05, 2_000)
_THINNED = binary(0.002, 1_000, 0.002)
_SEGMENTS = World(((0.998, 0.002), (0.95, 0.05)), 6_000, 0.03)

CASES: dict[str, tuple[World, dict[str, Any], dict[str, Any]]] = {
    "2% cap, 50,000 rows": (_LARGE, {"ratio": 20}, {"max_rate": {"flag": 0.02}}),
    "2% cap, 2,000 rows": (_SMALL, {"ratio": 20}, {"max_rate": {"flag": 0.02}}),
    "recall 0.9, 50,000 rows": (_LARGE, {"ratio": 5}, {"min_recall": 0.9}),
    "recall 0.9, 2,000 rows": (_SMALL, {"ratio": 5}, {"min_recall": 0.9}),
    "precision 0.5, 50,000 rows": (_LARGE, {"ratio": 50}, {"min_precision": 0.5}),
    "precision 0.5, 2,000 rows": (_SMALL, {"ratio": 50}, {"min_precision": 0.5}),
    "precision 0.5, 500 + 500 rows at 0.2%": (_THINNED, {"ratio": 500}, {"min_precision": 0.5}),
    "precision 0.05, the same rows": (_THINNED, {"ratio": 500}, {"min_precision": 0.05}),
    "2% cap, the same rows": (_THINNED, {"ratio": 500}, {"max_rate": {"flag": 0.02}}),
    "0.2% cap, the same rows": (_THINNED, {"ratio": 500}, {"max_rate": {"flag": 0.002}}),
    "precision 0.3, negatives weigh 20": (
        binary(0.01, 6_000, 0.05, is_weighted=True),
        {"ratio": 100},
        {"min_precision": 0.3},
    ),
    "1% false positives, the same rows": (
        binary(0.01, 6_000, 0.05, is_weighted=True),
        {"ratio": 100},
        {"max_false_positive_rate": 0.01},
    ),
    "recall 0.9, thinned, priors by segment": (_SEGMENTS, {"ratio": 5}, {"min_recall": 0.9}),
    "5% cap, the same rows": (_SEGMENTS, {"ratio": 50}, {"max_rate": {"flag": 0.05}}),
    "three actions by amount, three constraints": (
        binary(0.05, 20_000),
        _BY_AMOUNT,
        {"max_rate": {"review": 0.02}, "min_recall": 0.7, "min_precision": 0.3},
    ),
    "nine 1% caps, ten classes": nine_caps(),
}


def measure(world: World, costs: dict[str, Any], constraints: dict[str, Any], seeds: int) -> list[str]:
    """One row of the table."""
    spec = PolicySpec(costs=costs, constraints=constraints, prior=world.stated_prior())
    truth = Truth(world)
    refusals = 0
    misses, tolerances, is_covered, paid = [], [], [], []
    for seed in range(seeds):
        try:
            solution = solve(spec, LabelledFile(world, seed))
        except InvalidInput:
            refusals += 1
            continue
        confusion, cost = truth.decide(solution.chooser, world)
        paid.append(cost)
        for result, rate in zip(solution.constraints, true_rates(solution, confusion), strict=True):
            misses.append(rate - result.bound if result.constraint.startswith("max") else result.bound - rate)
            tolerances.append(min(result.bound / 5, 0.05))
            is_covered.append(result.low <= rate <= result.high)
    if not paid:
        return ["100%", "", "", "", ""]
    oracle = solve(spec, LabelledFile(replace(world, rows=_ORACLE_ROWS), seed=2**30))
    _, least_cost = truth.decide(oracle.chooser, world)
    shares = [
        refusals / seeds,
        np.mean(np.less_equal(misses, 0)),
        np.mean(np.less_equal(misses, tolerances)),
        np.mean(is_covered),
    ]
    return [*(f"{share:.0%}" for share in shares), f"{np.mean(paid) / least_cost - 1:+z.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--only", default="", help="text that a case's name must have")
    arguments = parser.parse_args()
    print("| case | refused | holds | holds within the tolerance | interval covers | cost above the best |")
    print("|---|" + "---:|" * 5)
    for name, case in CASES.items():
        if arguments.only in name:
            print(f"| {name} | {' | '.join(measure(*case, arguments.seeds))} |", flush=True)


if __name__ == "__main__":
    main()

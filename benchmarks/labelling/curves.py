"""The forecast and the recommended mix, against what really comes of buying rows, on problems with a known truth."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks.quality.cases import TARGET, Case
from benchmarks.quality.product import table_of
from benchmarks.quality.report import table
from benchmarks.quality.synthetic import PROBLEMS
from breakeven._base.deadline import Deadline
from breakeven.decision.choice import ACTION
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.policy.spec import PolicySpec
from breakeven.scoring.in_memory import InMemoryValidationData
from breakeven.studies.labelling.curves import LabellingBudget, learning_curves
from breakeven.training.options import TrainingOptions
from breakeven.training.train import train

AT_HAND = 2000
TESTED = 25_000
RATIO = 20.0
BUDGET = 3000.0
PRICES = {"0": 1.0, "1": 10.0}


@dataclass(frozen=True)
class Market:
    """The first rows are at hand, the last are for testing, and those between are on sale."""

    case: Case

    @property
    def rows(self) -> pl.DataFrame:
        return pl.concat([self.case.train, self.case.test])[:-TESTED]

    @property
    def terms(self) -> PolicySpec:
        assert self.case.truth is not None
        return PolicySpec(costs={"ratio": RATIO}, prior=float(self.case.truth.mean()))

    def cost_with(self, bought: dict[str, int]) -> float:
        """The default recipe's expected cost per record."""
        assert self.case.truth is not None
        more = [self.rows[AT_HAND:].filter(pl.col(TARGET) == int(label))[:count] for label, count in bought.items()]
        rows = table_of(pl.concat([self.rows[:AT_HAND], *more]))
        decider = InMemoryValidationData(train(rows, TrainingOptions(target=TARGET)), rows, TARGET).build_decider(
            self.terms
        )
        flags = decider.decide(encode_dataset_with_readers(table_of(self.case.test[-TESTED:]), decider.readers))[ACTION]
        truth = self.case.truth[-TESTED:]
        return float(np.mean(flags * (1 - truth) + RATIO * (1 - flags) * truth))


def report(seed: int = 0) -> str:
    rows = []
    gains = []
    for market in (Market(problem.case(seed)) for problem in PROBLEMS):
        offer = LabellingBudget(label_cost=PRICES, budget=BUDGET)
        at_hand = table_of(market.rows[:AT_HAND])
        found = learning_curves(at_hand, TrainingOptions(target=TARGET), market.terms, offer, Deadline())
        if found.recommendation is None or found.at_random is None:
            rows.append([market.case.name, "no signal", *[""] * 5])
            continue
        best = found.recommendation
        now = market.cost_with({})
        alone = ({label: int(BUDGET / price)} for label, price in PRICES.items())
        gains.append([1000 * (now - market.cost_with(each)) for each in (best.rows, found.at_random.rows, *alone)])
        forecast = "{:.0f} ({:.0f} to {:.0f})".format(*(1000 * each for each in vars(best.gain_per_record).values()))
        rows.append(
            [market.case.name, "{} + {}".format(*best.rows.values()), forecast, *map("{:.0f}".format, gains[-1])]
        )
    rows.append(["mean", "", "", *map("{:.0f}".format, np.mean(gains, axis=0))])
    header = [
        "problem",
        "negatives + positives",
        "forecast",
        "that mix",
        "at random",
        "negatives alone",
        "positives alone",
    ]
    return table("Learning curves: the fall in cost per 1,000 records", header, rows)

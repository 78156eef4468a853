"""Labels from the queue against labels drawn at random, from the same start, by the savings on the test rows."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from benchmarks.quality.cases import TARGET, Case
from benchmarks.quality.product import table_of
from benchmarks.quality.report import table
from breakeven._base.deadline import Deadline
from breakeven.decision.choice import ACTION
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.policy.spec import PolicySpec
from breakeven.scoring.in_memory import InMemoryValidationData
from breakeven.scoring.pipeline import Decider
from breakeven.studies.labelling.answers import append_labelled_rows, find_picked_rows
from breakeven.studies.labelling.queue import ENOUGH_NATURAL_ROWS, label_queue
from breakeven.tables.table import Table
from breakeven.training.options import MIN_ROWS_PER_CLASS, TrainingOptions
from breakeven.training.train import train

ROUNDS = 3
MOST_POOL_ROWS = 20_000
_SOURCE = "pool/"
WAYS = ("the start", "random, m more", "random, 2m more", "queue, m more")


@dataclass(frozen=True)
class Trial:
    """One split at one cost ratio: each split takes the next of its ratios. The start is a random sample."""

    case: Case

    @property
    def ratio(self) -> float:
        return self.case.ratios[self.case.seed % 4]

    def sizes(self) -> tuple[int, int]:
        """The start's rows, and m: three times as many, if the set has enough to compare with.

        The start has 30 positives, or in a small set a fifth of the training rows, and never too few to train on.
        """
        reached = np.cumsum(self.case.train[TARGET].to_numpy())
        rows = self.case.train.height
        fewest, enough = (np.searchsorted(reached, [MIN_ROWS_PER_CLASS, ENOUGH_NATURAL_ROWS]) + 1).tolist()
        start = max(min(enough, rows // 5), fewest)
        return start, min(3 * start, rows // 2 - start) // ROUNDS * ROUNDS

    def rows(self, start: int, stop: int) -> Table:
        return table_of(self.case.train[start:stop].select(*self.case.features, TARGET))

    def fit(self, labelled: Table) -> InMemoryValidationData:
        return InMemoryValidationData(
            train(labelled, TrainingOptions(target=TARGET, seed=self.case.seed)), labelled, TARGET
        )

    def decider(self, model: InMemoryValidationData, prior: float | None = None) -> Decider:
        return model.build_decider(PolicySpec(costs={"ratio": self.ratio}, prior=prior))

    def savings(self, decider: Decider) -> float:
        flags = decider.decide(encode_dataset_with_readers(table_of(self.case.test), decider.readers))[ACTION]
        labels = self.case.labels if self.case.truth is None else self.case.truth
        cost = (flags * (1 - labels) + self.ratio * (1 - flags) * labels).sum()
        return float(1 - cost / min((1 - labels).sum(), self.ratio * labels.sum()))

    def by_queue(self, model: InMemoryValidationData, start: int, more: int) -> InMemoryValidationData:
        labelled = self.rows(0, start)
        pool = self.rows(start, start + MOST_POOL_ROWS)
        for seed in range(ROUNDS):
            decider = self.decider(model)
            free = np.flatnonzero(~find_picked_rows(labelled, _SOURCE, pool.rows))
            rows = encode_dataset_with_readers(pool, decider.readers)[free]
            known = encode_dataset_with_readers(labelled, decider.scorer.readers)
            picks, _ = label_queue(decider, rows, known, size=more // ROUNDS, seed=seed, deadline=Deadline())
            labels = {row: str(pool.columns[TARGET][row]) for row in free[[pick.row for pick in picks]].tolist()}
            labelled = append_labelled_rows(labelled, pool, labels, target=TARGET, source=_SOURCE)
            model = self.fit(labelled)
        return model

    def run(self) -> list[float]:
        """The savings of each of `WAYS`; and then again, under a policy that states all training rows' prior."""
        start, more = self.sizes()
        models = [self.fit(self.rows(0, rows)) for rows in (start, start + more, start + 2 * more)]
        models.append(self.by_queue(models[0], start, more))
        priors = None, float(self.case.train[TARGET].to_numpy().mean())
        return [self.savings(self.decider(model, prior)) for prior in priors for model in models]


def report(cases: Iterable[Case], title: str) -> str:
    results: dict[str, list[list[float]]] = {}
    for trial in map(Trial, cases):
        print(f"{trial.case.name}, seed {trial.case.seed}", file=sys.stderr)
        if trial.sizes()[1] >= 10 * ROUNDS:
            results.setdefault(trial.case.name, []).append([*trial.sizes(), *trial.run()])
    means = np.array([np.mean(own, axis=0) for own in results.values()])
    sizes = [[f"{each:,.0f}" for each in own] for own in means[:, :2]]
    tables = []
    for prior, savings in zip(
        ("the version's prior", "the true prior"), np.split(means[:, 2:], 2, axis=1), strict=True
    ):
        rows = [
            [name, *size, *map("{:.3f}".format, own)] for name, size, own in zip(results, sizes, savings, strict=True)
        ]
        leads = savings[:, -1:] - savings[:, :-1]
        errors = leads.std(axis=0) / np.sqrt(max(len(leads) - 1, 1))
        rows.append(["mean", "", "", *map("{:.3f}".format, savings.mean(axis=0))])
        rows.append(["the queue's lead", "", "", *map("{:+.3f} ± {:.3f}".format, leads.mean(axis=0), errors), ""])
        heading = f"The label queue on {title}, under {prior}: savings (± one standard error over sets)"
        tables.append(table(heading, ["set", "start", "m", *WAYS], rows))
    return "\n".join(tables)

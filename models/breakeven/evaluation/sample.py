"""Labelled rows with held-out scores, and the same rows under a rule's costs and priors."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision.choice import ACTION, BY_CLASS, EXPECTED_COST
from breakeven.decision.chooser import Chooser
from breakeven.decision.segments import weights_by_segment
from breakeven.errors import InvalidInput, quote
from breakeven.model.encode import rows_read_by
from breakeven.tables.table import Table


@dataclass(frozen=True)
class Sample:
    """`rows` number the rows of `table`, which has the columns that rules will read. `logits` is (rows, classes)."""

    rows: Ints
    labels: Ints
    weights: Floats
    logits: Floats
    table: Table | None = None
    is_real_mix: bool = False  # real traffic, which is not to be weighted to any prior
    warnings: tuple[str, ...] = ()

    def take(self, places: Ints | Flags) -> "Sample":
        rows, labels = self.rows[places], self.labels[places]
        return replace(self, rows=rows, labels=labels, weights=self.weights[places], logits=self.logits[places])

    def fields(self, chooser: Chooser) -> Floats:
        if not chooser.readers:
            return np.empty((len(self.rows), 0))
        assert self.table is not None
        return rows_read_by(self.table, chooser.readers).take(self.rows, axis=0)

    def check_classes(self, classes: tuple[str, ...]) -> None:
        if not (counts := np.bincount(self.labels, minlength=len(classes))).all():
            raise InvalidInput(
                "class_missing",
                f"None of the {len(self.rows):,} usable rows is {quote(classes[counts.argmin()])}. "
                "Give a labelled dataset that has every class.",
                at="/dataset",
            )


def on_common_rows(samples: list[Sample]) -> list[Sample]:
    """Samples of one table, cut to the rows that all of them have."""
    if all(np.array_equal(sample.rows, samples[0].rows) for sample in samples):
        return samples
    shared = reduce(np.intersect1d, [sample.rows for sample in samples])
    return [sample.take(np.isin(sample.rows, shared)) for sample in samples]


@dataclass(frozen=True)
class DecidedSample:
    """A sample's rows that have costs, as a rule decides them.

    `weights` add up to 1 and follow the rule's priors. `probabilities` (classes, rows) are corrected to those.
    `expected` and `realised` are each action's cost (actions, rows): as expected, and on the true class.
    """

    chooser: Chooser
    kept: Flags
    labels: Ints
    weights: Floats
    actions: Ints
    probabilities: Floats
    expected: Floats
    realised: Floats
    warnings: list[str]

    @classmethod
    def of(cls, sample: Sample, chooser: Chooser, *, among: Flags | None = None) -> Self:
        fields, classes = sample.fields(chooser), len(chooser.rule.classes)
        results = chooser.choose(sample.logits, fields)
        kept, warnings = ~np.isnan(results[EXPECTED_COST]), list(sample.warnings)
        if not kept.all():
            why = chooser.why_no_cost(fields[kept.argmin()])[1].rpartition(". ")[0]
            if not kept.any():
                raise InvalidInput("invalid_formula", f"No labelled row has a cost. {why}. Correct it.", at="/costs")
            warnings.append(
                f"{len(kept) - kept.sum():,} of {len(kept):,} labelled rows have no cost, and were left out. {why}. "
                "Scoring refuses such records; a formula can allow for them, as in 50 if missing(x) else x."
            )
        kept = kept if among is None else kept & among
        if not kept.all():
            sample, fields, results = sample.take(kept), fields[kept], results[:, kept]
        sample.check_classes(chooser.rule.classes)
        costs = np.broadcast_to(chooser.costs_of(fields), (len(fields), *chooser.prices.shape))
        weights = sample.weights / sample.weights.sum()
        if not sample.is_real_mix:
            weights = weights_by_segment(chooser.priors, chooser.segments_of(fields), sample.labels, weights)
        return cls(
            chooser=chooser,
            kept=kept,
            labels=sample.labels,
            weights=weights,
            actions=results[ACTION].astype(np.int64),
            probabilities=results[BY_CLASS : BY_CLASS + classes],
            expected=results[BY_CLASS + classes :],
            realised=costs.transpose(1, 0, 2)[:, np.arange(len(fields)), sample.labels],
            warnings=warnings,
        )

    def with_prices(self, chooser: Chooser) -> "DecidedSample":
        """The same rows under a rule that differs only in its prices."""
        priced = self.expected + np.einsum("ak,kr->ar", chooser.prices, self.probabilities)
        return replace(self, chooser=chooser, actions=priced.argmin(axis=0))

    @property
    def is_positive(self) -> Flags:
        return np.asarray(self.labels == len(self.probabilities) - 1)

    def cost_of(self, actions: Ints) -> Floats:
        return np.asarray(self.realised[actions, np.arange(len(actions))])

"""Labelled rows with held-out scores, and the same rows as a policy decides them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision.choice import ACTION, BY_CLASS, EXPECTED_COST
from breakeven.decision.chooser import Chooser
from breakeven.decision.priors import reweight_to_priors
from breakeven.errors import InvalidInput, Notice, clip, quote
from breakeven.evaluation.clusters import Clusters
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.tables.table import Table


@dataclass(frozen=True)
class Sample:
    """Labelled rows, with the scores that a model gave them without having seen them.

    `rows` are indices into `table`, which has the columns that cost formulas and segments read. `labels` are indices
    of classes, of which the last is the positive one. `logits` is (rows, classes). `groups` and `periods` say which
    rows vary together, as in `Clusters`.
    """

    rows: Ints
    labels: Ints
    weights: Floats
    logits: Floats
    table: Table | None = None
    is_real_traffic: bool = False  # The rows are costed as they are, and not weighted to a policy's prior.
    warnings: tuple[Notice, ...] = ()
    field_values: Floats | None = None  # Pooled rows have these for one chooser, in place of a table.
    groups: Ints | None = None
    periods: Ints | None = None
    stated_priors: Floats | None = None  # The rows are weighted to these, whatever the policy's own are.
    has_earlier_models_scores: bool = False  # The scores are those of folds that ran forward in time.

    @property
    def is_reweighted(self) -> bool:
        return self.stated_priors is not None or not self.is_real_traffic

    @property
    def is_positive(self) -> Flags:
        return np.asarray(self.labels == self.logits.shape[1] - 1)

    def take(self, selection: Ints | Flags) -> "Sample":
        """The sample of the rows that these indices, or this mask, select."""
        return replace(
            self,
            rows=self.rows[selection],
            labels=self.labels[selection],
            weights=self.weights[selection],
            logits=self.logits[selection],
            field_values=None if self.field_values is None else self.field_values[selection],
            groups=None if self.groups is None else self.groups[selection],
            periods=None if self.periods is None else self.periods[selection],
        )

    @property
    def observed_prior(self) -> float:
        """The positive class's share of the rows' own weights."""
        return float(self.weights @ self.is_positive / self.weights.sum())

    def read_field_values(self, chooser: Chooser) -> Floats:
        """The values that the chooser's formulas and segments read, as (rows, fields)."""
        if self.field_values is not None:
            return self.field_values
        if not chooser.readers:
            return np.empty((len(self.rows), 0))
        assert self.table is not None
        return encode_dataset_with_readers(self.table, chooser.readers).take(self.rows, axis=0)

    def check_classes(self, classes: tuple[str, ...]) -> None:
        """Refuses a sample in which some class has no row."""
        counts = np.bincount(self.labels, minlength=len(classes))
        if counts.all():
            return
        missing_class = classes[counts.argmin()]
        raise InvalidInput(
            "class_missing",
            f"None of the {len(self.rows):,} usable rows is {quote(missing_class)}.",
            remedy="Give a labelled dataset that has every class.",
            parts={"rows": len(self.rows), "label": clip(missing_class)},
            at="/dataset",
        )


@dataclass(frozen=True)
class DecidedSample:
    """A sample's rows as a policy decides them, less those on which a cost formula has no value.

    `is_kept` marks, among the sample's rows, those that are here. `weights` add up to 1. They follow the policy's
    priors, unless the sample is real traffic.
    `probabilities` is (classes, rows), corrected to those priors. `expected_costs` and `realised_costs` are each
    action's cost, as (actions, rows): as expected from the probabilities, and on the row's true class. Neither includes
    prices.
    """

    chooser: Chooser
    is_kept: Flags
    labels: Ints
    weights: Floats
    actions: Ints
    probabilities: Floats
    expected_costs: Floats
    realised_costs: Floats
    warnings: list[Notice]
    groups: Ints | None = None
    periods: Ints | None = None
    has_fixed_priors: bool = False  # The classes' shares were stated, so the rows' own shares add no error.
    has_earlier_models_scores: bool = False

    @classmethod
    def from_sample(cls, sample: Sample, chooser: Chooser, *, among: Flags | None = None) -> Self:
        """Decides the sample's rows, or only those that the mask `among` selects."""
        classes = chooser.compiled_policy.classes
        field_values = sample.read_field_values(chooser)
        decisions = chooser.choose(sample.logits, field_values)
        has_cost = ~np.isnan(decisions[EXPECTED_COST])
        warnings = [*sample.warnings, *_check_rows_have_costs(chooser, field_values, has_cost)]

        kept = has_cost if among is None else has_cost & among
        if not kept.all():
            sample = sample.take(kept)
            field_values = field_values[kept]
            decisions = decisions[:, kept]
        sample.check_classes(classes)

        row_count = len(field_values)
        costs = np.broadcast_to(chooser.costs_of(field_values), (row_count, *chooser.prices.shape))
        costs_by_action = costs.transpose(1, 0, 2)  # (actions, rows, classes)
        weights = sample.weights / sample.weights.sum()
        if sample.stated_priors is not None:
            weights = reweight_to_priors(sample.stated_priors, sample.labels, weights)
        elif not sample.is_real_traffic:
            weights = chooser.reweight_to_priors(field_values, sample.labels, weights)
        first_expected_cost = BY_CLASS + len(classes)
        return cls(
            chooser=chooser,
            is_kept=kept,
            labels=sample.labels,
            weights=weights,
            actions=decisions[ACTION].astype(np.int64),
            probabilities=decisions[BY_CLASS:first_expected_cost],
            expected_costs=decisions[first_expected_cost:],
            realised_costs=costs_by_action[:, np.arange(row_count), sample.labels],
            warnings=warnings,
            groups=sample.groups,
            periods=sample.periods,
            has_earlier_models_scores=sample.has_earlier_models_scores,
            has_fixed_priors=sample.stated_priors is not None
            or (not sample.is_real_traffic and _has_own_priors(chooser)),
        )

    def take(self, indices: Ints) -> "DecidedSample":
        """Some of the rows, with weights that add up to 1 again. `is_kept` stays that of all of them."""
        weights = self.weights[indices]
        return replace(
            self,
            labels=self.labels[indices],
            weights=weights / weights.sum(),
            actions=self.actions[indices],
            probabilities=self.probabilities[:, indices],
            expected_costs=self.expected_costs[:, indices],
            realised_costs=self.realised_costs[:, indices],
            # Numbered afresh, since the work on them grows with the highest number.
            groups=None if self.groups is None else np.unique(self.groups[indices], return_inverse=True)[1],
            periods=None if self.periods is None else self.periods[indices],
            has_fixed_priors=False,
        )

    def with_prices(self, chooser: Chooser) -> "DecidedSample":
        """The same rows, decided by a chooser that differs from this one's only in its prices."""
        expected_prices = np.einsum("ak,kr->ar", chooser.prices, self.probabilities)
        return replace(self, chooser=chooser, actions=(self.expected_costs + expected_prices).argmin(axis=0))

    @property
    def is_positive(self) -> Flags:
        return np.asarray(self.labels == len(self.probabilities) - 1)

    @cached_property
    def clusters(self) -> Clusters:
        """What every interval on these rows takes its standard error from."""
        clusters = Clusters(self.groups, self.periods)
        return clusters.with_strata(self.labels, self.weights) if self.has_fixed_priors else clusters

    @property
    def positive_probabilities(self) -> Floats:
        """Each row's corrected probability of the positive class."""
        return np.asarray(self.probabilities[-1])

    def is_flagged(self, actions: Ints) -> Flags:
        """Which of these actions, one for each row, count as flagging."""
        return np.asarray(np.array(self.chooser.compiled_policy.catch_mask())[actions])

    def cost_of(self, actions: Ints) -> Floats:
        """What these actions, one for each row, cost on the rows' true classes."""
        return np.asarray(self.realised_costs[actions, np.arange(len(actions))])


def _has_own_priors(chooser: Chooser) -> bool:
    policy = chooser.compiled_policy
    return policy.segments is not None or not np.allclose(policy.priors, policy.training_priors, rtol=1e-9, atol=0)


def _check_rows_have_costs(chooser: Chooser, field_values: Floats, has_cost: Flags) -> list[Notice]:
    """Raises if no row has a cost, and returns a warning if only some have."""
    if has_cost.all():
        return []
    fault = chooser.explain_missing_cost(field_values[has_cost.argmin()])
    if not has_cost.any():
        raise InvalidInput(
            "invalid_formula", f"No labelled row has a cost. {fault.cause}", remedy="Correct it.", at="/costs"
        )
    left_out = len(has_cost) - has_cost.sum()
    return [
        Notice(
            "rows_without_cost",
            f"{left_out:,} of {len(has_cost):,} labelled rows have no cost, and were left out. {fault.cause}",
            remedy="Scoring refuses such records; a formula can allow for them, as in 50 if missing(x) else x.",
            parts={"rows": int(left_out), "field": fault.field},
        )
    ]

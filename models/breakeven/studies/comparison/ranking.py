"""Strategies' held-out scores of the same rows -> what each saves, and whether the gaps between them are real."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from breakeven._base.arrays import Floats, Ints
from breakeven.decision.priors import class_priors
from breakeven.errors import InvalidInput, pointer
from breakeven.evaluation.decisions import estimate_flagging_rates
from breakeven.evaluation.estimates import Estimate, estimate_mean, estimate_savings
from breakeven.evaluation.metrics import compute_probability_metrics
from breakeven.evaluation.sample import DecidedSample, Sample
from breakeven.model.encode import infer_feature
from breakeven.model.fitted import class_shares
from breakeven.model.form import Feature
from breakeven.policy.solve import check_action, solve
from breakeven.policy.spec import PolicySpec
from breakeven.tables.table import Table
from breakeven.training.labels import Labels
from breakeven.training.options import TrainingOptions


class ScoredRowsValidationData:
    """A `policy.terms.Basis` of scored rows that are no version. `load` gives the named ones of `columns`."""

    def __init__(
        self,
        scored: Sample,
        classes: tuple[str, ...],
        options: TrainingOptions,
        columns: Collection[str],
        load: Callable[[Collection[str]], Table],
    ) -> None:
        self._scored, self._load, self.classes = scored, load, classes
        self.target: str | None = options.target
        self.column_names = [name for name in columns if name != options.target]
        self.training_priors = self.default_priors = class_shares(scored.labels, scored.weights, len(classes))
        if options.prior is not None:
            self.default_priors = class_priors(options.prior, classes, self.training_priors)

    def feature(self, name: str) -> Feature:
        return infer_feature(name, self._load([name]))

    def has_columns(self, names: Collection[str]) -> bool:
        return set(names) <= set(self.column_names)

    def sample(self, names: Collection[str]) -> Sample:
        return replace(self._scored, table=self._load(names)) if names else self._scored

    def decided(self, terms: PolicySpec) -> tuple[DecidedSample, Sample]:
        """With the rows that have costs."""
        chooser = solve(terms, self).chooser
        sample = self.sample([field.name for field in chooser.compiled_policy.fields])
        decided = DecidedSample.from_sample(sample, chooser)
        return decided, sample.take(decided.is_kept)

    def checked(self, terms: PolicySpec) -> DecidedSample:
        """Refuses terms that no scores could serve. Whether a constraint can be met is left open."""
        try:
            decided = self.decided(replace(terms, constraints=None))[0]
        except InvalidInput as error:  # only a policy can declare a field that the rows lack
            detail = error.detail.removesuffix(" List a new one in cost_fields.")
            raise InvalidInput(error.code, detail, at=error.faults[0].pointer) from None
        for action in (terms.constraints or {}).get("max_rate", ()):
            check_action(
                action, decided.chooser.compiled_policy.costs.actions, at=pointer("constraints", "max_rate", action)
            )
        return decided


def unscored(labels: Labels) -> Sample:
    """Rows on which terms can be checked before anything is fitted."""
    return Sample(labels.rows, labels.codes, labels.weights, np.zeros((len(labels.rows), len(labels.classes))))


@dataclass(frozen=True)
class Costed:
    """Totals by group, because a group's rows are not independent. `baseline` is the best constant action's."""

    weights: Floats
    costs: Floats
    uncorrected: Floats
    baseline: Floats
    measures: dict[str, float | None]

    def savings(self, costs: Floats) -> Estimate | None:
        return estimate_savings(costs, self.baseline, np.ones(len(costs)))

    def per_record(self, costs: Floats) -> Estimate:
        return estimate_mean(costs / self.weights, self.weights)


def costed(basis: ScoredRowsValidationData, terms: PolicySpec, uncorrected: Floats, groups: Ints) -> Costed:
    """Uncorrected, a row is taken to be of the class with the highest `uncorrected` logit, and acted on as such."""
    decided, sample = basis.decided(terms)
    chooser, weights, count = decided.chooser, decided.weights, len(decided.weights)
    matrices = np.broadcast_to(chooser.costs_of(sample.read_field_values(chooser)), (count, *chooser.prices.shape))
    naive = matrices[np.arange(count), :, uncorrected[decided.is_kept].argmax(axis=1)].argmin(axis=1)
    group_of = np.unique(groups[decided.is_kept], return_inverse=True)[1]

    def by_group(values: Floats | float) -> Floats:
        return np.asarray(np.bincount(group_of, weights * values), np.float64)

    metrics = compute_probability_metrics(decided.probabilities.T, decided.labels, weights)
    flagging = estimate_flagging_rates(decided, decided.actions)
    return Costed(
        weights=by_group(1.0),
        costs=by_group(decided.cost_of(decided.actions)),
        uncorrected=by_group(decided.cost_of(naive)),
        baseline=by_group(decided.realised_costs[(decided.realised_costs @ weights).argmin()]),
        measures={
            **{name: metrics[name] for name in ("auc", "average_precision", "log_loss")},
            **{name: (each := flagging[name]) and each.value for name in ("precision", "recall")},
        },
    )


def ranked(by_name: Mapping[str, Costed]) -> list[dict[str, Any]]:
    """The cheapest first; a tie goes to the one named first.

    Of many equal strategies one is bound to lead. So a gap's interval is widened to hold at 95% for all pairs
    together (Bonferroni), and a strategy is `within_noise` of the leader unless that interval is above 0.
    """
    order = sorted(by_name, key=lambda name: by_name[name].costs.sum())
    best, widening = by_name[order[0]], float(ndtri(0.025 / max(math.comb(len(order), 2), 1)) / ndtri(0.025))
    return [{"strategy": name, **_standing(by_name[name], best, widening)} for name in order]


def _standing(own: Costed, best: Costed, widening: float) -> dict[str, Any]:
    savings, uncorrected = own.savings(own.costs), own.savings(own.uncorrected)
    extra_cost = _widened(own.per_record(own.costs - best.costs), widening)
    gap = own.savings(own.baseline - own.costs + best.costs)
    return {
        **dict(zip(("savings", "low", "high"), savings or (None, None, None), strict=True)),
        "cost_per_record": own.per_record(own.costs).value,
        "gap": gap and _widened(gap, widening)._asdict(),
        "extra_cost_per_record": extra_cost._asdict(),
        "within_noise": (_widened(gap, widening) if gap else extra_cost).low <= 1e-12,
        "uncorrected_savings": uncorrected and uncorrected.value,
        "uncorrected_cost_per_record": own.per_record(own.uncorrected).value,
        **own.measures,
    }


def _widened(estimate: Estimate, factor: float) -> Estimate:
    reach = factor * (estimate.high - estimate.value)
    return Estimate(estimate.value, estimate.value - reach, estimate.value + reach)

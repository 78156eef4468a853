"""The rare-case report. It fits rules, so only a job's own process imports it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.deadline import Deadline
from breakeven._base.logits import softmax
from breakeven.decision.chooser import Chooser
from breakeven.decision.summary import summarise_policy
from breakeven.evaluation.estimates import estimate_share
from breakeven.evaluation.intervals import bootstrap_metric_intervals
from breakeven.evaluation.sample import DecidedSample, Sample
from breakeven.model.encode import encode_dataset, infer_feature
from breakeven.model.form import Feature
from breakeven.model.rules.measures import weighted_laplace_precision
from breakeven.model.rules.spelling import RuleSpeller
from breakeven.model.rules.text import condition_text, rule_text
from breakeven.studies.rare import diagnosis
from breakeven.studies.rare.cases import Found, find_cases, searchable
from breakeven.studies.rare.shapes import Case, Catch, LabelNoise, RareCaseReport, Suspect, Trait
from breakeven.training.preprocessing.inputs import LabelledRows
from breakeven.training.rule_learners.covering import MIN_MERIT, gain_quality
from breakeven.training.rule_learners.rows import SearchRows
from breakeven.training.validation.folds import join_duplicates, number_groups

_TRAITS = 5
_CHANCE_REPEATS = 0.1
_LEAST_DIFFERENCE = 0.2
_SUSPECTS_OF_A_SIDE = 25


def rare_case_report(
    sample: Sample,
    chooser: Chooser,
    features: Sequence[Feature],
    *,
    group: str | None = None,
    max_cases: int = 12,
    seed: int = 0,
    pace: Deadline,
) -> RareCaseReport:
    """`sample` has held-out scores, and a table with `features`, `group` and the fields that `chooser` reads.

    With more than two classes, the positive one stands against the rest.
    """
    rng, study = np.random.default_rng(seed), _Study(sample, chooser, features, group)
    found = find_cases(features, study.data, rng, pace, most=max_cases)
    warnings = [*study.warnings, *pace.warnings("some cases may be missing")]
    pace.has_time_left(0.8, "describing the cases")
    cases = study.cases(found, rng)
    sizes = np.ones(len(study.weights), np.int64)
    for each, case in zip(found, cases, strict=True):
        sizes[each.covered] = np.maximum(sizes[each.covered], case.positives)
    is_positive, in_case = study.data.is_positive, sizes > 1
    concentration, interval, disjuncts = diagnosis.error_concentration(
        sizes[is_positive], study.is_flagged[is_positive], study.weights[is_positive], rng
    )
    every, has_signal = study.catch(is_positive), bool(cases) or study.has_signal()
    return RareCaseReport(
        positive=chooser.compiled_policy.classes[-1],
        rows=len(sizes),
        prior=study.prior,
        flagging=summarise_policy(chooser),
        flag_rate=float(study.weights @ study.is_flagged),
        all_positives=every,
        cases=sorted(cases, key=lambda case: -case.positives),
        other_positives=study.catch(~in_case),
        error_concentration=concentration,
        error_concentration_interval=interval,
        disjuncts=disjuncts,
        label_noise=study.label_noise(in_case) if has_signal else LabelNoise(positives=0, negatives=0, rows=[]),
        rarity=diagnosis.rarity(every, cases, prior=study.prior, has_signal=has_signal),
        warnings=warnings,
    )


def _repeats_are_copies(rows: Floats) -> bool:
    """Whether a row would seldom equal another by chance. Among a few categories, equal rows are separate evidence."""
    shares = (np.unique(column, return_counts=True)[1] / len(rows) for column in rows.T)
    return bool(len(rows) * np.prod([own @ own for own in shares]) < _CHANCE_REPEATS)


class _Study:
    """`weights` follow the prior, and give the figures. Those of `data` have mean 1 in a class, and give evidence."""

    def __init__(self, sample: Sample, chooser: Chooser, features: Sequence[Feature], group: str | None) -> None:
        decided = DecidedSample.from_sample(sample, chooser)
        sample, table, is_positive = sample.take(decided.is_kept), sample.table, decided.is_positive
        assert table is not None
        self._sample, self._features, self._classes = sample, features, chooser.compiled_policy.classes
        self._spelling, self._probabilities = RuleSpeller(table, features), softmax(sample.logits)[:, -1]
        self.weights, self.warnings, self.prior = (
            decided.weights,
            decided.warnings,
            float(decided.weights @ is_positive),
        )
        self.is_flagged = np.array(chooser.compiled_policy.catch_mask())[decided.actions]
        rows, groups = encode_dataset(table, features), np.arange(len(is_positive))
        rows = rows if len(rows) == len(groups) else rows[sample.rows]
        if group is not None:
            groups = number_groups(encode_dataset(table, [infer_feature(group, table)])[sample.rows].ravel())
        if _repeats_are_copies(rows):
            groups = join_duplicates(groups, rows, is_positive.astype(np.int64))
        means = np.where(is_positive, sample.weights[is_positive].mean(), sample.weights[~is_positive].mean())
        self.data = LabelledRows(rows, is_positive, sample.weights / means, groups)

    def catch(self, among: Flags) -> Catch:
        own = among & self.data.is_positive
        recall = estimate_share(self.is_flagged, self.weights, own)
        return Catch(
            positives=int(own.sum()),
            missed=int((own & ~self.is_flagged).sum()),
            model_recall=recall and recall.value,
            model_recall_interval=recall and (recall.low, recall.high),
        )

    def cases(self, found: list[Found], rng: Generator) -> list[Case]:
        if not found:
            return []
        rows, places = searchable(self._features, self.data, np.ones(len(self.weights), np.bool_), rng)
        return [self._case(each, self._traits(rows, each.covered[places])) for each in found]

    def label_noise(self, in_case: Flags) -> LabelNoise:
        """A positive of a confirmed case is the model's miss, and no wrong label."""
        is_positive = self.data.is_positive
        doubts = diagnosis.doubts(self._probabilities, is_positive) * ~(in_case & is_positive)
        order: Ints = np.argsort(-doubts, kind="stable")[: np.count_nonzero(doubts)]
        positives, negatives = order[is_positive[order]], order[~is_positive[order]]
        suspects = [
            Suspect(
                row=int(self._sample.rows[each]),
                label=self._classes[self._sample.labels[each]],
                probability=float(self._probabilities[each]),
            )
            for side in (positives, negatives)
            for each in side[:_SUSPECTS_OF_A_SIDE]
        ]
        return LabelNoise(positives=len(positives), negatives=len(negatives), rows=suspects)

    def has_signal(self) -> bool:
        """Whether the AUC is three standard errors above one half."""
        probabilities: Floats = np.column_stack([1 - self._probabilities, self._probabilities])
        labels = self.data.is_positive.astype(np.int64)
        low, high = bootstrap_metric_intervals(probabilities, labels, self.weights, self.data.groups)["auc"]
        return low - (high - low) / 4 > 0.5

    def _case(self, found: Found, traits: list[Trait]) -> Case:
        is_positive, confirming = self.data.is_positive, found.covered & found.confirming
        precision, plain = (
            weighted_laplace_precision(confirming, is_positive, self.weights),
            estimate_share(is_positive, self.weights, confirming),
        )
        assert plain is not None
        return Case(
            rule=rule_text(self._spelling.spell_rule(found.rule), self._features),
            rows=int(found.covered.sum()),
            precision=precision,
            precision_interval=(min(plain.low, precision), max(plain.high, precision)),
            confirming_rows=int(confirming.sum()),
            lift=precision / self.prior,
            share_of_positives=float(self.weights[found.covered & is_positive].sum() / self.prior),
            **vars(self.catch(found.covered)),
            features=traits,
        )

    def _traits(self, rows: SearchRows, covered: Flags) -> list[Trait]:
        """For each feature, the test that best tells the case's positives from the rows outside it."""
        own = replace(rows, is_positive=covered, mask=rows.is_positive | ~covered)
        if not own.has_both_classes:
            return []
        grid, menu = rows.grid, rows.grid.all_tests
        counts = own.count_each_test(menu)
        inside, outside = (counts / own.totals[:, None]).clip(0, 1)
        is_clear = gain_quality(own)(*counts) > 2 * grid.costs[menu.columns] + MIN_MERIT
        # To the whole per cent, so that a one-sided test wins over a window that only leaves out a few rows more.
        differences = np.where(is_clear, inside - outside, 0).round(2)
        traits: dict[str, Trait] = {}
        for place in np.argsort(-differences, kind="stable")[: np.count_nonzero(differences >= _LEAST_DIFFERENCE)]:
            name = self._features[grid.columns[menu.columns[place]].feature].name
            if name not in traits and len(traits) < _TRAITS:
                text = condition_text(
                    self._spelling.spell_condition(*grid.conditions((menu.tests[place],))), self._features
                )
                traits[name] = Trait(
                    feature=name, condition=text, share=float(inside[place]), share_elsewhere=float(outside[place])
                )
        return list(traits.values())

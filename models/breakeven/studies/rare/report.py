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
from breakeven.errors import warning_fields
from breakeven.evaluation.estimates import estimate_precision, estimate_share
from breakeven.evaluation.intervals import estimate_metric_intervals
from breakeven.evaluation.sample import DecidedSample, Sample
from breakeven.model.encode import encode_dataset, infer_feature
from breakeven.model.form import Feature
from breakeven.model.rules.measures import weighted_laplace_precision
from breakeven.model.rules.spelling import RuleSpeller
from breakeven.model.rules.text import condition_text, rule_text
from breakeven.studies.rare.cases import CaseRule, draw_search_rows, find_cases
from breakeven.studies.rare.diagnosis import diagnose_rarity, error_concentration, score_label_noise
from breakeven.studies.rare.shapes import Case, Catch, LabelNoise, RareCaseReport, Suspect, Trait
from breakeven.tables.table import Table
from breakeven.training.preprocessing.inputs import LabelledRows
from breakeven.training.rule_learners.covering import MIN_MERIT, gain_quality
from breakeven.training.rule_learners.rows import SearchRows
from breakeven.training.validation.folds import join_duplicates, number_groups

_MAX_TRAITS = 5
# A trait's share within its case must exceed its share elsewhere by this much.
_MIN_TRAIT_DIFFERENCE = 0.2
# Equal rows are taken as copies if a row would, by chance, equal fewer others than this.
_MAX_CHANCE_DUPLICATES = 0.1
_MAX_SUSPECTS_PER_CLASS = 25


def rare_case_report(
    sample: Sample,
    chooser: Chooser,
    features: Sequence[Feature],
    *,
    group: str | None = None,
    max_cases: int = 12,
    seed: int = 0,
    deadline: Deadline,
) -> RareCaseReport:
    """Finds the kinds of positives in a table, and reports how well the model catches each.

    `sample` has held-out scores, and a table with `features`, `group` and the fields that `chooser` reads. With more
    than two classes, the positive one stands against the rest.
    """
    rng = np.random.default_rng(seed)
    study = _RareCaseStudy(sample, chooser, features, group)
    case_rules = find_cases(features, study.data, rng, deadline, max_cases=max_cases)
    warnings = [*study.warnings, *deadline.warnings("some cases may be missing")]
    deadline.report_progress(0.8, "describing the cases")
    cases = study.describe_cases(case_rules, rng)

    is_positive = study.data.is_positive
    sizes = _measure_disjunct_sizes(case_rules, cases, len(is_positive))
    is_in_case = sizes > 1
    concentration = error_concentration(
        sizes[is_positive], study.is_flagged[is_positive], study.weights[is_positive], rng
    )
    all_positives = study.measure_recall(is_positive)
    has_signal = bool(cases) or study.ranks_better_than_chance()
    label_noise = study.find_label_noise(is_in_case) if has_signal else LabelNoise(positives=0, negatives=0, rows=[])
    return RareCaseReport(
        positive=chooser.compiled_policy.classes[-1],
        rows=len(is_positive),
        prior=study.prior,
        flagging=summarise_policy(chooser),
        flag_rate=float(study.weights @ study.is_flagged),
        all_positives=all_positives,
        cases=sorted(cases, key=lambda case: -case.positives),
        other_positives=study.measure_recall(~is_in_case),
        error_concentration=concentration.value,
        error_concentration_interval=concentration.interval,
        disjuncts=concentration.disjuncts,
        label_noise=label_noise,
        rarity=diagnose_rarity(all_positives, cases, prior=study.prior, has_signal=has_signal),
        **warning_fields(warnings),
    )


def _measure_disjunct_sizes(case_rules: list[CaseRule], cases: list[Case], row_count: int) -> Ints:
    """For each row, the number of positives in the largest case that covers it, or 1 if none does."""
    sizes = np.ones(row_count, np.int64)
    for case_rule, case in zip(case_rules, cases, strict=True):
        sizes[case_rule.covered] = np.maximum(sizes[case_rule.covered], case.positives)
    return sizes


def _read_labelled_rows(
    sample: Sample, table: Table, is_positive: Flags, features: Sequence[Feature], group: str | None
) -> LabelledRows:
    """The sample's rows for the rule search, with copies joined into groups and weights of mean 1 in each class."""
    rows = encode_dataset(table, features)
    if len(rows) != len(is_positive):
        rows = rows[sample.rows]
    groups = np.arange(len(is_positive))
    if group is not None:
        groups = number_groups(encode_dataset(table, [infer_feature(group, table)])[sample.rows].ravel())
    if _duplicates_are_copies(rows):
        groups = join_duplicates(groups, rows, is_positive.astype(np.int64))
    class_means = np.where(is_positive, sample.weights[is_positive].mean(), sample.weights[~is_positive].mean())
    return LabelledRows(rows, is_positive, sample.weights / class_means, groups)


def _duplicates_are_copies(rows: Floats) -> bool:
    """Whether a row would seldom equal another by chance. Among a few categories, equal rows are separate evidence."""
    match_chances = []
    for column in rows.T:
        _, counts = np.unique(column, return_counts=True)
        shares = counts / len(rows)
        match_chances.append(shares @ shares)
    return bool(len(rows) * np.prod(match_chances) < _MAX_CHANCE_DUPLICATES)


class _RareCaseStudy:
    """The decided rows, and the figures that the report draws from them.

    `weights` follow the prior, and give the figures. Those of `data` have a mean of 1 in each class, and so measure
    the strength of the evidence.
    """

    def __init__(self, sample: Sample, chooser: Chooser, features: Sequence[Feature], group: str | None) -> None:
        decided = DecidedSample.from_sample(sample, chooser)
        table = sample.table
        assert table is not None
        self._sample = sample.take(decided.is_kept)
        self._features = features
        self._classes = chooser.compiled_policy.classes
        self._spelling = RuleSpeller(table, features)
        self._probabilities = softmax(self._sample.logits)[:, -1]
        self.weights = decided.weights
        self.warnings = decided.warnings
        self.prior = float(decided.weights @ decided.is_positive)
        self.is_flagged = np.array(chooser.compiled_policy.catch_mask())[decided.actions]
        self.data = _read_labelled_rows(self._sample, table, decided.is_positive, features, group)
        self._clusters = replace(decided.clusters, groups=self.data.groups)

    def measure_recall(self, mask: Flags) -> Catch:
        """How many of the masked positives the model flags."""
        positives = mask & self.data.is_positive
        recall = estimate_share(self.is_flagged, self.weights, positives, self._clusters)
        return Catch(
            positives=int(positives.sum()),
            missed=int((positives & ~self.is_flagged).sum()),
            model_recall=None if recall is None else recall.value,
            model_recall_interval=None if recall is None else (recall.low, recall.high),
        )

    def describe_cases(self, case_rules: list[CaseRule], rng: Generator) -> list[Case]:
        if not case_rules:
            return []
        every_row = np.ones(len(self.weights), np.bool_)
        search_rows, indices = draw_search_rows(self._features, self.data, every_row, rng)
        cases = []
        for case_rule in case_rules:
            traits = self._find_traits(search_rows, case_rule.covered[indices])
            cases.append(self._describe_case(case_rule, traits))
        return cases

    def find_label_noise(self, is_in_case: Flags) -> LabelNoise:
        """Lists the doubtful labels. A positive in a confirmed case is the model's miss, and not a wrong label."""
        is_positive = self.data.is_positive
        doubts = np.where(is_in_case & is_positive, 0.0, score_label_noise(self._probabilities, is_positive))
        doubted = np.argsort(-doubts, kind="stable")[: np.count_nonzero(doubts)]
        positives = doubted[is_positive[doubted]]
        negatives = doubted[~is_positive[doubted]]
        suspects = [
            Suspect(
                row=int(self._sample.rows[index]),
                label=self._classes[self._sample.labels[index]],
                probability=float(self._probabilities[index]),
            )
            for index in (*positives[:_MAX_SUSPECTS_PER_CLASS], *negatives[:_MAX_SUSPECTS_PER_CLASS])
        ]
        return LabelNoise(positives=len(positives), negatives=len(negatives), rows=suspects)

    def ranks_better_than_chance(self) -> bool:
        """Whether the AUC is three standard errors above one half. Its 95% interval is four wide."""
        probabilities: Floats = np.column_stack([1 - self._probabilities, self._probabilities])
        labels = self.data.is_positive.astype(np.int64)
        low, high = estimate_metric_intervals(probabilities, labels, self.weights, self._clusters)["auc"]
        standard_error = (high - low) / 4
        return low - standard_error > 0.5

    def _describe_case(self, case_rule: CaseRule, traits: list[Trait]) -> Case:
        is_positive = self.data.is_positive
        confirming = case_rule.covered & case_rule.confirming
        precision = weighted_laplace_precision(confirming, is_positive, self.weights)
        unsmoothed = estimate_precision(is_positive, self.weights, confirming, self._clusters)
        assert unsmoothed is not None
        recall = self.measure_recall(case_rule.covered)
        return Case(
            rule=rule_text(self._spelling.spell_rule(case_rule.rule), self._features),
            rows=int(case_rule.covered.sum()),
            precision=precision,
            precision_interval=(min(unsmoothed.low, precision), max(unsmoothed.high, precision)),
            confirming_rows=int(confirming.sum()),
            lift=precision / self.prior,
            share_of_positives=float(self.weights[case_rule.covered & is_positive].sum() / self.prior),
            positives=recall.positives,
            missed=recall.missed,
            model_recall=recall.model_recall,
            model_recall_interval=recall.model_recall_interval,
            features=traits,
        )

    def _find_traits(self, rows: SearchRows, covered: Flags) -> list[Trait]:
        """For each of a few features, the test that best tells the case's positives from the rows outside it."""
        case_against_rest = replace(rows, is_positive=covered, mask=rows.is_positive | ~covered)
        if not case_against_rest.has_both_classes:
            return []
        grid = rows.grid
        candidates = grid.all_tests
        counts = case_against_rest.count_each_test(candidates)
        share_inside, share_outside = (counts / case_against_rest.totals[:, None]).clip(0, 1)
        is_significant = gain_quality(case_against_rest)(*counts) > 2 * grid.costs[candidates.columns] + MIN_MERIT
        # To the whole per cent, so that a one-sided test wins over a window that only leaves out a few rows more.
        differences = np.where(is_significant, share_inside - share_outside, 0).round(2)

        traits: dict[str, Trait] = {}
        for index in np.argsort(-differences, kind="stable"):
            if differences[index] < _MIN_TRAIT_DIFFERENCE or len(traits) == _MAX_TRAITS:
                break
            name = self._features[grid.columns[candidates.columns[index]].feature].name
            if name in traits:
                continue
            (condition,) = grid.conditions((candidates.tests[index],))
            traits[name] = Trait(
                feature=name,
                condition=condition_text(self._spelling.spell_condition(condition), self._features),
                share=float(share_inside[index]),
                share_elsewhere=float(share_outside[index]),
            )
        return list(traits.values())

"""Says which features moved a record's score most.

A feature's effect is the record's log-odds of the positive class, less their mean when that feature alone takes
typical values. For a model without interactions, these are its Shapley values. A gap between two times has an effect
of its own, and stays as it is while either time takes typical values.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.coarsening import coarsened, is_shared
from breakeven.model.form import TYPICAL_VALUES, Feature, gap_name
from breakeven.model.rules.text import rule_text
from breakeven.model.rules.trees import FiredRule, RuleMatcher
from breakeven.model.scorer import Scorer
from breakeven.model.text import TextScorer
from breakeven.model.text_words import MAX_WORDS_BYTES, find_telling_words
from breakeven.model.values import UNSEEN

MAX_REASONS = 5

_CELLS_PER_CHUNK = 2**18  # of altered rows, scored in one call
_CELLS_FOR_IMPORTANCES = 2**25
_MAX_ROWS_FOR_IMPORTANCES = 500


class Reason(msgspec.Struct, omit_defaults=True):
    """A feature's effect on one record, in log-odds, with the text of a rule that fired on it, if one did.

    With `since`, it is the effect of the gap from that time feature to `feature`. Of a text, `words` are those that
    pushed the score furthest in the effect's direction.
    """

    feature: str
    effect: float
    rule: str | None = None
    since: str | None = None
    words: list[str] | None = None

    def __str__(self) -> str:
        subject = self.feature if self.since is None else gap_name(self.since, self.feature)
        text = f"{subject} {self.effect:+.3g}"
        if self.words:
            text += f" (words: {', '.join(self.words)})"
        return f"{text} (rule: {self.rule})" if self.rule else text


def typical_values(rows: Floats, weights: Floats, features: Sequence[Feature]) -> Floats:
    """Evenly spaced weighted quantiles of each feature, as (features, TYPICAL_VALUES).

    NaN sorts last, so missing values are among them in proportion to their share. None is a value of only a few rows:
    such a number is coarsened, and such a category counts as missing, as an unseen one does. Of a hashed feature it
    counts as a new one.
    """
    quantiles = (np.arange(TYPICAL_VALUES) + 0.5) / TYPICAL_VALUES
    typical = []
    for index, feature in enumerate(features):
        column = rows[:, index]
        if feature.type == "category":
            if_rare = np.where(np.isnan(column), np.nan, UNSEEN) if feature.hashed else np.nan
            column = np.where((column >= 0) & is_shared(column, np.sort(column)), column, if_rare)
        order = np.argsort(column, kind="stable")
        ordered = column[order]
        cumulative_weights = np.cumsum(weights[order])
        values = ordered[np.searchsorted(cumulative_weights, quantiles * cumulative_weights[-1])]
        is_present = ~np.isnan(values)
        values[is_present] = coarsened(values[is_present], ordered[~np.isnan(ordered)])
        typical.append(np.sort(values))
    return np.array(typical)


def importance_sample_size(feature_count: int) -> int:
    """How many rows to average importances over. Each costs the square of the number of features."""
    affordable_rows = _CELLS_FOR_IMPORTANCES // (TYPICAL_VALUES * feature_count**2)
    return min(max(affordable_rows, TYPICAL_VALUES), _MAX_ROWS_FOR_IMPORTANCES)


class _TextField(NamedTuple):
    column: int
    scorer: TextScorer


class Explainer:
    """Works out features' effects for a model. `typical` is the result of `typical_values`."""

    def __init__(self, scorer: Scorer, typical: Floats) -> None:
        self._scorer = scorer
        self._feature_count = len(typical)
        if scorer.gaps:
            typical = np.vstack([typical, np.array([gap.typical for gap in scorer.gaps], np.float64)])

        # A substitution puts one distinct typical value in the place of one feature. They are listed feature by
        # feature, each with the share of that feature's typical values that it stands for.
        values_by_feature = []
        counts_by_feature = []
        for feature_values in typical:
            values, counts = np.unique(feature_values, return_counts=True)
            values_by_feature.append(values)
            counts_by_feature.append(counts)
        self._substituted_features = np.repeat(np.arange(len(typical)), [len(values) for values in values_by_feature])
        self._substituted_values = np.concatenate(values_by_feature)
        self._substitution_shares = np.concatenate(counts_by_feature) / typical.shape[1]
        self._first_substitutions = np.searchsorted(self._substituted_features, np.arange(len(typical)))

        # A field's last text feature is its score for the positive class.
        self._text_fields = {
            reader.feature.name: _TextField(column, reader.text_scorer)
            for column, reader in enumerate(scorer.readers)
            if reader.text_scorer is not None
        }
        names = [feature.name for feature in scorer.features]
        self._further_features = [(index, names.index(names[index])) for index in range(len(set(names)), len(names))]

    def reasons(self, rows: Floats, texts_of: Callable[[str], Sequence[object]] | None = None) -> list[list[Reason]]:
        """For each record: the rules that fired, then the largest effects. A positive one raised its probability.

        `texts_of(name)` gives a text field's value in each record. Without it, no reason has words.
        """
        rows = self._extend(rows)
        fired_by_row = self._rule_matcher.fired(rows) if self._scorer.rules else [[]] * len(rows)
        reasons_by_row = [
            self._choose_reasons(effects, fired)
            for effects, fired in zip(self._effects_by_row(rows), fired_by_row, strict=True)
        ]
        if texts_of is not None:
            for name in self._text_fields:
                self._add_words(reasons_by_row, rows, name, texts_of(name))
        return reasons_by_row

    def importances(self, rows: Floats) -> list[float]:
        """The mean absolute effect on these records of each feature, and then of each gap."""
        effects = list(self._effects_by_row(self._extend(rows)))
        return list(np.abs(effects).mean(axis=0))

    @cached_property
    def max_text_bytes(self) -> int:
        """The most text that one record's reasons can hold, in bytes of JSON: features' names, words and rules."""
        features = self._scorer.extended_features
        longest_name = max(len(msgspec.json.encode(feature.name)) for feature in features)
        rule_sizes = sorted(len(msgspec.json.encode(rule_text(rule, features))) for rule in self._scorer.rules)
        word_bytes = min(len(self._text_fields), MAX_REASONS) * MAX_WORDS_BYTES
        return MAX_REASONS * longest_name + word_bytes + sum(rule_sizes[-MAX_REASONS:])

    @cached_property
    def _rule_matcher(self) -> RuleMatcher:
        return RuleMatcher(self._scorer.rules, self._scorer.extended_features)

    def _extend(self, rows: Floats) -> Floats:
        """The rows' features and gaps, without any further fields that a policy reads."""
        return self._scorer.append_gaps(rows[:, : self._feature_count])

    def _add_words(self, reasons_by_row: list[list[Reason]], rows: Floats, name: str, texts: Sequence[object]) -> None:
        """Gives each reason for the text field `name` its words. A text that stands for no value has none."""
        column, scorer = self._text_fields[name]
        for reasons, text, is_missing in zip(reasons_by_row, texts, np.isnan(rows[:, column]), strict=True):
            for reason in reasons:
                if reason.feature == name:
                    reason.words = [] if is_missing else find_telling_words(text, scorer, raise_score=reason.effect > 0)

    def _build_reason(self, index: int, effect: float, rule: str | None = None) -> Reason:
        features = self._scorer.features
        if index < len(features):
            return Reason(features[index].name, effect, rule)
        gap = self._scorer.gaps[index - len(features)]
        return Reason(features[gap.end].name, effect, rule, since=features[gap.start].name)

    def _choose_reasons(self, effects: Floats, fired_rules: list[FiredRule]) -> list[Reason]:
        """One record's reasons.

        A rule goes with whichever of its features raised the score most, among those that no earlier rule has taken.
        """
        reasons = []
        taken: set[int] = set()
        for rule in fired_rules[:MAX_REASONS]:
            candidates = [index for index in rule.features if index not in taken]
            if not candidates:
                candidates = list(rule.features)
            index = max(candidates, key=lambda candidate: effects[candidate])
            reasons.append(self._build_reason(index, float(effects[index]), rule.text))
            taken.add(index)

        largest_first = np.argsort(-np.abs(effects), kind="stable")
        for index in largest_first[:MAX_REASONS]:
            if effects[index] != 0 and index not in taken:
                reasons.append(self._build_reason(index, float(effects[index])))
        return reasons[:MAX_REASONS]

    def _effects_by_row(self, rows: Floats) -> Iterator[Floats]:
        """Yields each record's effects (features,), working in chunks of bounded memory."""
        cells_per_row = len(self._substituted_values) * rows.shape[1]
        rows_per_chunk = max(_CELLS_PER_CHUNK // cells_per_row, 1)
        for start in range(0, len(rows), rows_per_chunk):
            yield from self._compute_effects(rows[start : start + rows_per_chunk])

    def _compute_effects(self, rows: Floats) -> Floats:
        """The effects (rows, features), from scoring a copy of each row for each substitution."""
        substitution_count = len(self._substituted_values)
        altered = np.repeat(rows[:, None, :], substitution_count, axis=1)  # (rows, substitutions, features)
        altered[:, np.arange(substitution_count), self._substituted_features] = self._substituted_values

        altered_log_odds = self._log_odds(altered.reshape(-1, rows.shape[1])).reshape(len(rows), substitution_count)
        differences = self._log_odds(rows)[:, None] - altered_log_odds
        effects = np.add.reduceat(differences * self._substitution_shares, self._first_substitutions, axis=1)
        # A field that is several features has all its effect under the first.
        for further, first in self._further_features:
            effects[:, first] += effects[:, further]
            effects[:, further] = 0
        return effects

    def _log_odds(self, rows: Floats) -> Floats:
        """Each row's log-odds of the positive class, which is the last, against all the others."""
        logits = self._scorer.logits_of_extended(rows)
        return np.asarray(logits[:, -1] - np.logaddexp.reduce(logits[:, :-1], axis=1))

"""Turns rules into a score: the log-odds of the rows that no rule covers, plus a weight for each rule that fires."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import logit

from breakeven._base.arrays import Flags, Floats
from breakeven.evaluation.metrics import Ranking
from breakeven.model.form import Feature, Layer, Model
from breakeven.model.gaps import GapAppender
from breakeven.model.rule_form import CategoryCondition, Condition, Rule
from breakeven.model.rules.measures import laplace_precision, weighted_laplace_precision
from breakeven.model.rules.spelling import RuleSpeller
from breakeven.model.rules.trees import RuleCompiler
from breakeven.tables.table import Table
from breakeven.training.base_learners.base import ColumnIndexer, StoredScore
from breakeven.training.base_learners.logistic_loss import fit_bounded_logistic
from breakeven.training.preprocessing.axes import apply_transform
from breakeven.training.preprocessing.inputs import EncodedRows, LabelledRows
from breakeven.training.strategies.mixing import build_stored_mixture
from breakeven.training.validation.sample import TrainingSample

# A rule that adds less than this to the log-odds is dropped.
_MIN_RULE_WEIGHT = 0.05
# The correction stretches scores that hardly vary on held-out rows, as when no fold finds a rule, up to a limit.
# In these units that limit is mild, so a rule that only the last fit finds cannot come out as a certainty.
_SCORE_SCALE = 0.01


def rule_fires(rule: Rule, rows: Floats, features: Sequence[Feature]) -> Flags:
    """Marks the rows on which a rule fires. It does not use the scorer, whose trees are checked against it."""
    is_firing = _meets_all(rule.conditions, rows, features)
    for exception in rule.unless:
        is_firing &= ~_meets_all(exception, rows, features)
    return is_firing


def _meets_all(conditions: Sequence[Condition], rows: Floats, features: Sequence[Feature]) -> Flags:
    meets = np.ones(len(rows), np.bool_)
    for condition in conditions:
        meets &= _meets(condition, rows[:, condition.feature], features[condition.feature])
    return meets


def _meets(condition: Condition, values: Floats, feature: Feature) -> Flags:
    if isinstance(condition, CategoryCondition):
        is_known = (values >= 0) & (values < len(feature.categories))
        is_allowed = np.isin(values, condition.positions, invert=condition.excluded)
        return np.where(is_known, is_allowed, condition.missing)
    values = apply_transform(values, condition.part)
    low = -np.inf if condition.low is None else condition.low
    high = np.inf if condition.high is None else condition.high
    return np.where(np.isnan(values), condition.missing, (low < values) & (values <= high))


def _with_counts(rule: Rule, data: LabelledRows, features: Sequence[Feature]) -> Rule:
    """Returns the rule with how many of these rows it covers, how many of those are positive, and its precision."""
    is_firing = rule_fires(rule, data.rows, features)
    return replace(
        rule,
        rows=int(is_firing.sum()),
        positives=int(data.is_positive[is_firing].sum()),
        precision=weighted_laplace_precision(is_firing, data.is_positive, data.weights),
    )


class _FiringPatterns(NamedTuple):
    """The training rows, merged wherever they have the same label and the same rules fire."""

    is_firing: Flags  # (rules, patterns)
    is_positive: Flags
    weights: Floats


@dataclass(frozen=True)
class RuleSet:
    """Rules with their weights, the heaviest first. It is an `Estimator` with one candidate."""

    features: tuple[Feature, ...]
    rules: list[Rule]
    weights: list[float]
    bias: float
    ceiling: float  # the most that the weights of the rules that fire may add up to

    @classmethod
    def fit(cls, features: tuple[Feature, ...], rules: list[Rule], data: LabelledRows) -> "RuleSet":
        """Weights the rules by logistic regression, and drops any that adds next to nothing to the others."""
        if not rules:
            return cls(features, rules=[], weights=[], bias=float(logit(data.prior)), ceiling=0.0)
        patterns = _find_firing_patterns(features, rules, data)
        weights, bias = _fit_rule_weights(patterns)
        if weights.min() < _MIN_RULE_WEIGHT:
            useful_rules = [rule for rule, weight in zip(rules, weights, strict=True) if weight >= _MIN_RULE_WEIGHT]
            return cls.fit(features, useful_rules, data)

        ceiling = max(_highest_observed_log_odds(patterns, weights) - bias, weights.max())
        heaviest_first = np.argsort(-weights, kind="stable")
        counted_rules = [_with_counts(rules[index], data, features) for index in heaviest_first]
        return cls(features, counted_rules, weights[heaviest_first].tolist(), bias, float(ceiling))

    def scores(self, encoded: EncodedRows) -> Floats:
        total = np.zeros(len(encoded.rows))
        for rule, weight in zip(self.rules, self.weights, strict=True):
            total[rule_fires(rule, encoded.rows, self.features)] += weight
        return _SCORE_SCALE * (np.minimum(total, self.ceiling) + self.bias)[None]

    def stored(self, candidate: int, index_column: ColumnIndexer) -> StoredScore:
        trees = RuleCompiler(self.features, index_column).compile(self.rules, self.weights)
        # The total is never negative, so `min(total, ceiling)` is `relu(total) - relu(total - ceiling)`.
        hidden = Layer(np.ones((1, 2)), np.array([0, -self.ceiling]))
        output = Layer(_SCORE_SCALE * np.array([[1.0], [-1.0]]), np.array([_SCORE_SCALE * self.bias]))
        return build_stored_mixture([StoredScore([trees], rules=tuple(self.rules))], hidden, output)


def _find_firing_patterns(features: tuple[Feature, ...], rules: list[Rule], data: LabelledRows) -> _FiringPatterns:
    is_firing = np.array([rule_fires(rule, data.rows, features) for rule in rules])
    row_keys = np.packbits(np.vstack([is_firing, data.is_positive]), axis=0).T
    _, first_rows, pattern_of_row = np.unique(row_keys, axis=0, return_index=True, return_inverse=True)
    weights = np.asarray(np.bincount(pattern_of_row, data.weights), np.float64)
    return _FiringPatterns(is_firing[:, first_rows], data.is_positive[first_rows], weights)


def _fit_rule_weights(patterns: _FiringPatterns) -> tuple[Floats, float]:
    """Fits a weight of at least 0 for each rule, and the bias.

    Each rule gets one more row of each class, so one that overlaps no other scores its Laplace precision.
    """
    n_rules = len(patterns.is_firing)
    # The added rows of one class: one on which each rule fires alone, and a last one on which none does.
    n_added = n_rules + 1
    added_rows = np.eye(n_rules, n_added)
    return fit_bounded_logistic(
        np.hstack([patterns.is_firing, added_rows, added_rows]),
        np.concatenate([patterns.is_positive, np.repeat([True, False], n_added)]),
        np.concatenate([patterns.weights, np.ones(2 * n_added)]),
        centre=np.zeros(n_rules),
        precision=np.zeros((n_rules, n_rules)),
        floors=np.zeros(n_rules),
    )


def _highest_observed_log_odds(patterns: _FiringPatterns, rule_weights: Floats) -> float:
    """Returns the highest log-odds that the rows above some score bear out.

    Two strong rules are often no surer together than either is alone.
    """
    ranking = Ranking.from_scores(rule_weights @ patterns.is_firing, patterns.is_positive, patterns.weights)
    # A ranking's first point has no rows.
    return float(logit(laplace_precision(ranking.positives[1:], ranking.negatives[1:]).max()))


def describe_rules(model: Model, sample: TrainingSample, table: Table) -> Model:
    """Completes a model's rules with what a fit does not see.

    That is the table's own spellings, and counts over all natural rows at their real weights.
    """
    if not model.rules:
        return model
    is_natural = ~sample.labels.is_chosen
    data = LabelledRows(
        rows=GapAppender(model.gaps, len(model.features))(sample.rows[is_natural]),
        is_positive=sample.codes[is_natural] == 1,
        weights=sample.labels.weights[is_natural],
        groups=sample.groups[is_natural],
    )
    features = model.extended_features
    spelling = RuleSpeller(table, features)
    rules = tuple(spelling.spell_rule(_with_counts(rule, data, features)) for rule in model.rules)
    return replace(model, rules=rules)

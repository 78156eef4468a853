"""Rules -> a score: the log-odds of the rows that no rule covers, plus a weight for each rule that fires."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from scipy.special import logit

from breakeven._base.arrays import Flags, Floats
from breakeven.evaluation.metrics import Ranking
from breakeven.model.form import Feature, Layer, Model
from breakeven.model.rule_form import Among, Condition, Rule
from breakeven.model.rules.measures import laplace, precision_of
from breakeven.model.rules.spelling import Spelling
from breakeven.model.rules.trees import RuleCompiler
from breakeven.tables.table import Table
from breakeven.training.axes import transformed
from breakeven.training.base_learners.base import ColumnIndexer, Stored
from breakeven.training.inputs import Encoded, Labelled
from breakeven.training.sample import TrainingSample
from breakeven.training.stack import fit_weights
from breakeven.training.strategies.mixing import mixed

_LEAST_WEIGHT = 0.05
# The correction stretches scores that hardly vary on held-out rows, as when no fold finds a rule, up to a limit.
# In these units that limit is mild, so a rule that only the last fit finds cannot come out as a certainty.
_SCALE = 0.01


def holds(condition: Condition, rows: Floats, features: Sequence[Feature]) -> Flags:
    x = rows[:, condition.feature]
    if isinstance(condition, Among):
        is_known = (x >= 0) & (x < len(features[condition.feature].categories))
        return np.where(is_known, np.isin(x, condition.positions) != condition.excluded, condition.missing)
    x = transformed(x, condition.part)
    low, high = (
        -np.inf if condition.low is None else condition.low,
        np.inf if condition.high is None else condition.high,
    )
    return np.where(np.isnan(x), condition.missing, (low < x) & (x <= high))


def fires(rule: Rule, rows: Floats, features: Sequence[Feature]) -> Flags:
    """Without the scorer, whose trees are checked against this."""
    fired, *excepted = (
        np.all([holds(each, rows, features) for each in conditions], axis=0)
        for conditions in (rule.conditions, *rule.unless)
    )
    return np.asarray(fired & ~np.any(excepted, axis=0))


def measured(rule: Rule, data: Labelled, features: Sequence[Feature]) -> Rule:
    fired = fires(rule, data.rows, features)
    precision = precision_of(fired, data.is_positive, data.weights)
    return replace(rule, rows=int(fired.sum()), positives=int(data.is_positive[fired].sum()), precision=precision)


@dataclass(frozen=True)
class RuleSet:
    """The heaviest rule is first. The weights that fire add up to at most `ceiling`."""

    features: tuple[Feature, ...]
    rules: list[Rule]
    weights: list[float]
    bias: float
    ceiling: float

    @classmethod
    def weighed(cls, features: tuple[Feature, ...], rules: list[Rule], data: Labelled) -> "RuleSet":
        """By logistic regression; a rule that the others leave nothing to add is dropped.

        Each rule gets one more row of each class, so one that overlaps no other scores its Laplace precision.
        """
        if not rules:
            return cls(features, [], [], float(logit(data.prior)), 0.0)
        cells = np.array([*(fires(rule, data.rows, features) for rule in rules), data.is_positive])
        _, firsts, places = np.unique(np.packbits(cells, axis=0).T, axis=0, return_index=True, return_inverse=True)
        count, totals = len(rules), np.asarray(np.bincount(places, data.weights), np.float64)
        alone = np.eye(count, count + 1)  # the last stands for no rule
        weights, bias = fit_weights(
            np.hstack([cells[:-1, firsts], alone, alone]),
            np.concatenate([cells[-1, firsts], np.repeat([True, False], count + 1)]),
            np.concatenate([totals, np.ones(2 * count + 2)]),
            centre=np.zeros(count),
            precision=np.zeros((count, count)),
            floors=np.zeros(count),
        )
        if weights.min() < _LEAST_WEIGHT:
            return cls.weighed(
                features, [rule for rule, own in zip(rules, weights, strict=True) if own >= _LEAST_WEIGHT], data
            )
        order = np.argsort(-weights, kind="stable")
        ceiling = max(_highest_log_odds(weights @ cells[:-1, firsts], cells[-1, firsts], totals) - bias, weights.max())
        ordered = [measured(rules[each], data, features) for each in order]
        return cls(features, ordered, weights[order].tolist(), bias, float(ceiling))

    def scores(self, encoded: Encoded) -> Floats:
        scores = np.zeros(len(encoded.rows))
        for rule, weight in zip(self.rules, self.weights, strict=True):
            scores += weight * fires(rule, encoded.rows, self.features)
        return _SCALE * (np.minimum(scores, self.ceiling) + self.bias)[None]

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        trees = Stored([RuleCompiler(self.features, place).trees(self.rules, self.weights)], rules=tuple(self.rules))
        hinges = Layer(np.ones((1, 2)), np.array([0, -self.ceiling]))
        return mixed([trees], hinges, Layer(_SCALE * np.array([[1.0], [-1.0]]), np.array([_SCALE * self.bias])))


def _highest_log_odds(scores: Floats, is_positive: Flags, weights: Floats) -> float:
    """That the top scores bear out. Two strong rules are often no surer together than either is alone."""
    ranking = Ranking.of(scores, is_positive, weights)
    return float(logit(laplace(ranking.positives[1:], ranking.negatives[1:]).max()))


def described(model: Model, sample: TrainingSample, table: Table) -> Model:
    """With what a fit does not see: the table's spellings, and counts of all natural rows at their real weights."""
    if not model.rules:
        return model
    own = ~sample.labels.is_chosen
    data = Labelled(sample.rows[own], sample.codes[own] == 1, sample.labels.weights[own], sample.groups[own])
    spelling = Spelling(table, model.features)
    return replace(model, rules=tuple(spelling.rule(measured(rule, data, model.features)) for rule in model.rules))

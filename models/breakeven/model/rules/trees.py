"""Compiles rules to trees, so that the scorer's own kernels score them and say which of them fire."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.form import Column, Feature, Layer, LookupColumn, Model, TreeNodes, Trees, ValueColumn
from breakeven.model.rule_form import CategoryCondition, Condition, RangeCondition, Rule
from breakeven.model.rules.text import rule_text
from breakeven.model.scorer import Scorer

_BETWEEN_NO_AND_YES = 0.5  # separates the values 0 and 1


class _Test(NamedTuple):
    """A split's test, as in `Trees`, and the side on which the condition that it comes from can still hold."""

    column: int
    low: float
    high: float = np.inf
    missing_right: bool = False
    holds_on_right: bool = True


class _Node(NamedTuple):
    """One node of `TreeNodes`. The defaults are those of a leaf."""

    left: int = -1
    right: int = -1
    column: int = 0
    low: float = 0.0
    high: float = 0.0
    missing_right: bool = False
    value: float = 0.0


class RuleCompiler:
    """Compiles rules to `Trees`.

    `add_column` is called once with each column that the trees read, and returns that column's index in the model.
    """

    def __init__(self, features: Sequence[Feature], add_column: Callable[[Column], int]) -> None:
        self._features = features
        self._add_column = add_column
        self._column_indices: dict[ValueColumn | CategoryCondition, int] = {}

    def compile(self, rules: Sequence[Rule], weights: Sequence[float]) -> Trees:
        """A base learner whose score is the sum of the weights of the rules that fire."""
        trees = []
        for rule, weight in zip(rules, weights, strict=True):
            required = self._tests_of(rule.conditions)
            exceptions = [self._tests_of(exception) for exception in rule.unless]
            trees.append(_build_tree(required, exceptions, weight))
        if not trees:
            trees.append(_build_tree(required=[], exceptions=[], weight=0.0))  # a learner needs a tree
        return Trees.from_nodes(trees)

    def _tests_of(self, conditions: Sequence[Condition]) -> list[_Test]:
        """Tests that all hold exactly when all the conditions do."""
        tests = []
        for condition in conditions:
            column = self._column_for(condition)
            if isinstance(condition, CategoryCondition):
                tests.append(_Test(column, low=_BETWEEN_NO_AND_YES))
            else:
                tests += _tests_of_range(condition, column)
        return tests

    def _column_for(self, condition: Condition) -> int:
        """The index of the column that a condition tests, which is added on first use."""
        key = condition if isinstance(condition, CategoryCondition) else ValueColumn(condition.feature, condition.part)
        if key not in self._column_indices:
            column = self._build_lookup(key) if isinstance(key, CategoryCondition) else key
            self._column_indices[key] = self._add_column(column)
        return self._column_indices[key]

    def _build_lookup(self, condition: CategoryCondition) -> LookupColumn:
        """A column that is 1 where the condition holds, and 0 elsewhere."""
        is_listed = np.zeros(len(self._features[condition.feature].categories), np.bool_)
        is_listed[list(condition.positions)] = True
        passes = ~is_listed if condition.excluded else is_listed
        return LookupColumn(condition.feature, np.append(passes, condition.missing).astype(np.float64))


def _tests_of_range(condition: RangeCondition, column: int) -> list[_Test]:
    if not condition.missing:
        low = -np.inf if condition.low is None else condition.low
        high = np.inf if condition.high is None else condition.high
        return [_Test(column, low, high)]

    # Only a split with no upper bound can send a missing value right, so each bound takes a split of its own.
    tests = []
    if condition.high is not None:
        tests.append(_Test(column, low=condition.high, holds_on_right=False))
    if condition.low is not None:
        tests.append(_Test(column, low=condition.low, missing_right=True))
    return tests


def _build_tree(required: list[_Test], exceptions: list[list[_Test]], weight: float) -> TreeNodes:
    """A tree that gives `weight` where all `required` tests hold and no exception's all do, and 0 elsewhere."""
    nodes: list[_Node] = []
    _add_subtree(nodes, required, exceptions, weight)
    return TreeNodes(
        left=np.array([node.left for node in nodes]),
        right=np.array([node.right for node in nodes]),
        column=np.array([node.column for node in nodes]),
        low=np.array([node.low for node in nodes]),
        high=np.array([node.high for node in nodes]),
        missing_right=np.array([node.missing_right for node in nodes]),
        value=np.array([node.value for node in nodes]),
    )


def _add_subtree(nodes: list[_Node], required: list[_Test], exceptions: list[list[_Test]], weight: float) -> int:
    """Appends the subtree for the tests that are still to be made, and returns the index of its root."""
    if not required:
        if not exceptions:
            return _add_leaf(nodes, weight)
        if any(len(remaining_tests) == 0 for remaining_tests in exceptions):  # that exception holds
            return _add_leaf(nodes, 0.0)

    root = len(nodes)
    nodes.append(_Node())  # keeps the root's place until its children have theirs
    if required:
        test, *later_tests = required
        if_holds = _add_subtree(nodes, later_tests, exceptions, weight)
        if_fails = _add_leaf(nodes, 0.0)
    else:
        exception, *later_exceptions = exceptions
        test, *later_tests = exception
        if_holds = _add_subtree(nodes, [], [later_tests, *later_exceptions], weight)
        if_fails = _add_subtree(nodes, [], later_exceptions, weight)

    left = if_fails if test.holds_on_right else if_holds
    right = if_holds if test.holds_on_right else if_fails
    nodes[root] = _Node(left, right, test.column, test.low, test.high, test.missing_right)
    return root


def _add_leaf(nodes: list[_Node], value: float) -> int:
    nodes.append(_Node(value=value))
    return len(nodes) - 1


class FiredRule(NamedTuple):
    """A rule's text, and the indices of the features in its conditions, without those of its exceptions."""

    text: str
    features: tuple[int, ...]


class RuleMatcher:
    """Finds which rules fire on a row, by scoring a model that has one logit for each rule: 1 if it fires, or 0."""

    def __init__(self, rules: Sequence[Rule], features: tuple[Feature, ...]) -> None:
        columns: list[Column] = []

        def add_column(column: Column) -> int:
            columns.append(column)
            return len(columns) - 1

        compiler = RuleCompiler(features, add_column)
        learners = tuple(compiler.compile([rule], [1.0]) for rule in rules)
        identity = Layer(np.eye(len(rules)), np.zeros(len(rules)))
        self._scorer = Scorer(Model(features, tuple(columns), learners, identity))

        self._rules = []
        for rule in rules:
            feature_indices = tuple(condition.feature for condition in rule.conditions)
            self._rules.append(FiredRule(rule_text(rule, features), feature_indices))

    def fired(self, rows: Floats) -> list[list[FiredRule]]:
        """For each row: the rules that fire on it, in their own order."""
        rule_scores = self._scorer.logits(rows)[:, 1:]  # the first logit is always 0
        fires = rule_scores > _BETWEEN_NO_AND_YES
        return [list(compress(self._rules, row_fires)) for row_fires in fires.tolist()]

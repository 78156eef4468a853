"""Rules -> trees, so that the scorer's own kernels score them and say which fire."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.form import Column, Feature, Layer, Lookup, Model, TreeNodes, Trees, Value
from breakeven.model.rule_form import Among, Condition, Rule
from breakeven.model.rules.text import rule_text
from breakeven.model.scorer import Scorer


class _Split(NamedTuple):
    """A tree's test, and the side on which a condition may still hold."""

    column: int
    low: float
    high: float = np.inf
    missing_right: bool = False
    holds_right: bool = True


class RuleCompiler:
    """`place` is given each column that the trees read, once, and answers its number."""

    def __init__(self, features: Sequence[Feature], place: Callable[[Column], int]) -> None:
        self._features, self._place = features, place
        self._places: dict[Value | Among, int] = {}

    def trees(self, rules: Sequence[Rule], weights: Sequence[float]) -> Trees:
        """One score: the sum of the weights of the rules that fire."""
        trees = [self._tree(rule, weight) for rule, weight in zip(rules, weights, strict=True)]
        return Trees.from_nodes(trees or [_nodes([], [], 0.0)])

    def _tree(self, rule: Rule, weight: float) -> TreeNodes:
        return _nodes(self._splits(rule.conditions), [*map(self._splits, rule.unless)], weight)

    def _splits(self, conditions: Sequence[Condition]) -> list[_Split]:
        splits = []
        for each in conditions:
            source = each if isinstance(each, Among) else Value(each.feature, each.part)
            if source not in self._places:
                self._places[source] = self._place(source if isinstance(source, Value) else self._lookup(source))
            column = self._places[source]
            if isinstance(each, Among):
                splits.append(_Split(column, 0.5))
                continue
            low, high = -np.inf if each.low is None else each.low, np.inf if each.high is None else each.high
            if each.missing:  # which only a split with no upper bound can send right
                splits += [_Split(column, high, holds_right=False)] * (each.high is not None)
                splits += [_Split(column, low, missing_right=True)] * (each.low is not None)
            else:
                splits.append(_Split(column, low, high))
        return splits

    def _lookup(self, among: Among) -> Lookup:
        table = np.full(len(self._features[among.feature].categories) + 1, float(among.excluded))
        table[list(among.positions)], table[-1] = not among.excluded, among.missing
        return Lookup(among.feature, table)


def _nodes(required: list[_Split], exceptions: list[list[_Split]], weight: float) -> TreeNodes:
    nodes: list[tuple[int, int, int, float, float, bool, float]] = []

    def add(required: list[_Split], exceptions: list[list[_Split]], value: float) -> int:
        place = len(nodes)
        is_excepted = not required and not all(exceptions)
        nodes.append((-1, -1, 0, 0.0, 0.0, False, 0.0 if is_excepted else value))
        if required:
            split, holds, fails = required[0], add(required[1:], exceptions, value), add([], [], 0.0)
        elif exceptions and not is_excepted:
            (split, *rest), *later = exceptions
            holds, fails = add([], [rest, *later], value), add([], later, value)
        else:
            return place
        left, right = (fails, holds) if split.holds_right else (holds, fails)
        nodes[place] = (left, right, split.column, split.low, split.high, split.missing_right, 0.0)
        return place

    add(required, exceptions, weight)
    return TreeNodes(*map(np.array, zip(*nodes, strict=True)))


class Worded(NamedTuple):
    text: str
    features: tuple[int, ...]


class Firing:
    """Which of some rules fire."""

    def __init__(self, rules: Sequence[Rule], features: tuple[Feature, ...]) -> None:
        columns: list[Column] = []

        def place(column: Column) -> int:
            columns.append(column)
            return len(columns) - 1

        compiler = RuleCompiler(features, place)
        members = tuple(compiler.trees([rule], [1.0]) for rule in rules)
        self._scorer = Scorer(Model(features, tuple(columns), members, Layer(np.eye(len(rules)), np.zeros(len(rules)))))

        self._worded = [
            Worded(rule_text(rule, features), tuple(each.feature for each in rule.conditions)) for rule in rules
        ]

    def fired(self, rows: Floats) -> list[list[Worded]]:
        """For each row, in the order of the rules."""
        return [list(compress(self._worded, own)) for own in (self._scorer.logits(rows)[:, 1:] > 0.5).tolist()]

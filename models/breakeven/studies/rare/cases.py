"""Subgroups of the positive class: each found on one half of the rows, and confirmed on the other."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Flags, Ints
from breakeven._base.deadline import Deadline
from breakeven.model.form import Feature
from breakeven.model.rule_form import Rule
from breakeven.model.rules.measures import log_likelihood_gain
from breakeven.training.preprocessing.inputs import LabelledRows
from breakeven.training.rule_learners.beam import find_clearest_subgroup
from breakeven.training.rule_learners.covering import BinnedRule, SearchSettings, sequential_covering
from breakeven.training.rule_learners.rows import SearchRows, effective_sample_share
from breakeven.training.rule_learners.rule_set import rule_fires

_MOST_CONDITIONS = 6
_SEARCHED_POSITIVES, _SEARCHED_NEGATIVES = 20_000, 80_000
_MOST_SEARCHED_CELLS = 12_000_000
# The other half is the judge, so the search may propose what chance could have given.
_MARGIN = -3.0
_CHANCE_OF_A_FALSE_CASE = 0.05


@dataclass(frozen=True)
class Found:
    """`covered` and `confirming` are masks over all rows."""

    rule: Rule
    merit: float
    covered: Flags
    confirming: Flags


def find_cases(
    features: Sequence[Feature], data: LabelledRows, rng: Generator, pace: Deadline, *, most: int
) -> list[Found]:
    first = _half(data, rng)
    by_half = [
        _proposed(features, data, half, rng, pace, most, 0.1 + 0.35 * done) for done, half in enumerate([first, ~first])
    ]
    bar = math.log(max(sum(map(len, by_half)), 1) / _CHANCE_OF_A_FALSE_CASE)
    cases: list[Found] = []
    taken = np.zeros(len(first), np.bool_)
    for found in heapq.merge(*by_half, key=lambda each: -each.merit):
        is_new = taken[found.covered & data.is_positive].mean() < 0.5
        is_richer = _gain(data, found.covered, found.confirming) > 0
        if len(cases) < most and is_new and is_richer and _gain(data, found.covered, found.confirming & ~taken) >= bar:
            cases.append(found)
            taken |= found.covered
    return cases


def searchable(
    features: Sequence[Feature], data: LabelledRows, among: Flags, rng: Generator
) -> tuple[SearchRows, Ints]:
    """A bounded sample of those rows, and which they are. Negatives give way first."""
    room = max(_MOST_SEARCHED_CELLS // len(features), 2000)
    positives = rng.permutation(np.flatnonzero(among & data.is_positive))[: min(_SEARCHED_POSITIVES, room // 2)]
    negatives = rng.permutation(np.flatnonzero(among & ~data.is_positive))[: min(_SEARCHED_NEGATIVES, room)]
    own = np.sort(np.concatenate([positives, negatives]))
    some = LabelledRows(data.rows[own], data.is_positive[own], data.weights[own], data.groups[own])
    return SearchRows.from_data(features, some), own


def _half(data: LabelledRows, rng: Generator) -> Flags:
    """Whole groups, dealt in turn from those with most positives."""
    positives = np.bincount(data.groups, data.is_positive)
    order = np.lexsort((rng.random(len(positives)), -positives))
    return np.isin(data.groups, order[::2])


def _proposed(
    features: Sequence[Feature], data: LabelledRows, half: Flags, rng: Generator, pace: Deadline, most: int, done: float
) -> list[Found]:
    found: list[Found] = []

    def goes_on() -> bool:
        return pace.has_time_left(done + 0.35 * len(found) / most, "looking for cases")

    if not half.any() or not goes_on():
        return []
    rows = left = searchable(features, data, half, rng)[0]
    search = SearchSettings(rng=rng, has_time_left=goes_on, max_rules=most, max_conditions=_MOST_CONDITIONS)
    for tests in sequential_covering(rows, search, lambda own: find_clearest_subgroup(own, search), margin=_MARGIN):
        rule = BinnedRule(tests).to_rule(rows.grid)
        found.append(Found(rule, left.merit(tests), rule_fires(rule, data.rows, features), ~half))
        left = left.not_covered_by([tests])
    return found


def _gain(data: LabelledRows, covered: Flags, among: Flags) -> float:
    counts = [
        data.weights[rows & side].sum()
        for rows in (covered & among, among)
        for side in (data.is_positive, ~data.is_positive)
    ]
    own = covered & among & data.is_positive
    return float(log_likelihood_gain(*counts)) * effective_sample_share(data.groups[own], data.weights[own])

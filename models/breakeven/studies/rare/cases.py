"""Subgroup discovery in the positive class. Each case is found on one half of the rows, and confirmed on the other."""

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

_MAX_CONDITIONS = 6
_MAX_SEARCHED_POSITIVES = 20_000
_MAX_SEARCHED_NEGATIVES = 80_000
_MAX_SEARCHED_CELLS = 12_000_000
_MIN_ROW_LIMIT = 2000
# The other half is the judge, so the search may propose what chance could have given.
_SEARCH_MARGIN = -3.0
# The chance of reporting any false case.
_FAMILY_ERROR_RATE = 0.05
# A case is dropped if earlier ones cover this share of its positives.
_MAX_OVERLAP = 0.5
_PROGRESS_AT_START = 0.1
_PROGRESS_PER_HALF = 0.35


@dataclass(frozen=True)
class CaseRule:
    """A case's rule, with masks of the rows that it covers and of the half that played no part in finding it."""

    rule: Rule
    merit: float
    covered: Flags
    confirming: Flags


def find_cases(
    features: Sequence[Feature], data: LabelledRows, rng: Generator, deadline: Deadline, *, max_cases: int
) -> list[CaseRule]:
    """Searches each half of the rows, and keeps the proposals that the other half confirms, the best first."""
    first_half = _split_in_half(data, rng)
    proposals_by_half = []
    for index, half in enumerate((first_half, ~first_half)):
        progress = _PROGRESS_AT_START + _PROGRESS_PER_HALF * index
        proposals_by_half.append(_propose_cases(features, data, half, rng, deadline, max_cases, progress))
    proposals = list(heapq.merge(*proposals_by_half, key=lambda proposal: -proposal.merit))
    # Bonferroni's correction, for a log-likelihood ratio.
    min_gain = math.log(max(len(proposals), 1) / _FAMILY_ERROR_RATE)

    cases: list[CaseRule] = []
    is_explained = np.zeros(len(first_half), np.bool_)
    for proposal in proposals:
        if len(cases) == max_cases:
            break
        is_new = is_explained[proposal.covered & data.is_positive].mean() < _MAX_OVERLAP
        is_enriched = _measure_gain(data, proposal.covered, proposal.confirming) > 0
        if not (is_new and is_enriched):
            continue
        if _measure_gain(data, proposal.covered, proposal.confirming & ~is_explained) >= min_gain:
            cases.append(proposal)
            is_explained |= proposal.covered
    return cases


def draw_search_rows(
    features: Sequence[Feature], data: LabelledRows, mask: Flags, rng: Generator
) -> tuple[SearchRows, Ints]:
    """A bounded sample of the masked rows, ready for a rule search, and their indices. Negatives give way first."""
    row_limit = max(_MAX_SEARCHED_CELLS // len(features), _MIN_ROW_LIMIT)
    max_positives = min(_MAX_SEARCHED_POSITIVES, row_limit // 2)
    max_negatives = min(_MAX_SEARCHED_NEGATIVES, row_limit)
    positives = rng.permutation(np.flatnonzero(mask & data.is_positive))[:max_positives]
    negatives = rng.permutation(np.flatnonzero(mask & ~data.is_positive))[:max_negatives]
    indices = np.sort(np.concatenate([positives, negatives]))
    return SearchRows.from_data(features, data.take(indices)), indices


def _split_in_half(data: LabelledRows, rng: Generator) -> Flags:
    """Marks half of the rows. Whole groups are dealt in turn, starting from those with the most positives."""
    positives_by_group = np.bincount(data.groups, weights=data.is_positive)
    tie_breaks = rng.random(len(positives_by_group))
    order = np.lexsort((tie_breaks, -positives_by_group))
    return np.isin(data.groups, order[::2])


def _propose_cases(
    features: Sequence[Feature],
    data: LabelledRows,
    half: Flags,
    rng: Generator,
    deadline: Deadline,
    max_cases: int,
    progress: float,
) -> list[CaseRule]:
    """Finds rules on one half by sequential covering. `progress` is the share of the study that is already done."""
    proposals: list[CaseRule] = []

    def has_time() -> bool:
        return deadline.has_time_left(progress + _PROGRESS_PER_HALF * len(proposals) / max_cases, "looking for cases")

    if not half.any() or not has_time():
        return []
    rows, _ = draw_search_rows(features, data, half, rng)
    search = SearchSettings(rng=rng, has_time_left=has_time, max_rules=max_cases, max_conditions=_MAX_CONDITIONS)
    uncovered = rows
    for tests in sequential_covering(
        rows, search, lambda remaining: find_clearest_subgroup(remaining, search), margin=_SEARCH_MARGIN
    ):
        rule = BinnedRule(tests).to_rule(rows.grid)
        proposals.append(
            CaseRule(rule, uncovered.merit(tests), rule_fires(rule, data.rows, features), confirming=~half)
        )
        uncovered = uncovered.not_covered_by([tests])
    return proposals


def _measure_gain(data: LabelledRows, covered: Flags, mask: Flags) -> float:
    """How clearly the covered rows are richer in positives than all masked rows, discounted for dependent rows."""
    positives = mask & data.is_positive
    negatives = mask & ~data.is_positive
    covered_positives = covered & positives
    weights = data.weights
    raw_gain = log_likelihood_gain(
        weights[covered_positives].sum(),
        weights[covered & negatives].sum(),
        weights[positives].sum(),
        weights[negatives].sum(),
    )
    return float(raw_gain) * effective_sample_share(data.groups[covered_positives], weights[covered_positives])

"""Tests of whether a table's labels depend on an order of its rows: in their rate, or in what predicts them."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import chi2, poisson, rankdata
from scipy.stats import f as f_distribution

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.encode import encode_dataset
from breakeven.model.form import Feature
from breakeven.tables.table import Table
from breakeven.training.base_learners.base import BinaryProblem
from breakeven.training.base_learners.boosting import BoostingParams, StochasticBoosting
from breakeven.training.base_learners.tree_kernels import TreeParams
from breakeven.training.preprocessing.inputs import Encoder, LabelledRows
from breakeven.training.validation.folds import number_periods

# A finding must be less likely than this by chance.
SIGNIFICANCE = 1e-3
# The same, as a number of standard errors.
SIGNIFICANT_Z = 3.1

# A chi-squared test needs about this many rare rows in each block.
_RARE_ROWS_PER_BLOCK = 5
_BLOCK_COUNTS = (8, 60)
_SMOOTH_DEGREE = 3
_PLAIN_RATIO = 1.5
# Bursts are looked for in many pairs of columns, and must be plain enough to matter.
_OWN_BURST_SIGNIFICANCE = 1e-6
_MIN_BURST_RATIO = 1.25
# Laxer than `SIGNIFICANT_Z`, since a lasting risk that is lost costs more than a false one.
_LASTING_RISK_Z = 1.5
_DAYS_A_WEEK = 7
# Laxer than `SIGNIFICANCE`, since there are few days, and a weekly pattern that is lost costs more than a false one.
_WEEKDAY_SIGNIFICANCE = 0.05

_PROBE_ROWS_PER_CLASS = 3000
_MIN_PROBE_ROWS_PER_CLASS = 10
_PROBE = BoostingParams(
    rounds=30,
    learning_rate=0.25,
    tree=TreeParams(max_depth=5, l2=2.0, temperature=2.0, min_gain=0.0, input_share=0.5),
    max_splits=1_000,
)


def rate_differs(blocks: Ints, is_positive: Flags) -> bool:
    """Whether the positive rate differs between these blocks of rows, which are numbered from 0."""
    return _departs_from_polynomial(blocks, is_positive, degree=0)


def rate_changes(times: Floats, is_positive: Flags) -> bool:
    """Whether the positive rate depends on the time in any way."""
    return any(rate_differs(blocks, is_positive) for blocks in _cut_into_blocks(times, is_positive))


def rate_has_bursts(times: Floats, is_positive: Flags) -> bool:
    """Whether the rate changes more abruptly than it would with an age or a tenure."""
    return any(
        _departs_from_polynomial(blocks, is_positive, _SMOOTH_DEGREE) for blocks in _cut_into_blocks(times, is_positive)
    )


def rate_ends_elsewhere(times: Floats, is_positive: Flags) -> bool:
    """Whether the last quarter's rate is so far from the whole's that a model at the average would be plainly off."""
    is_late = times > np.quantile(times, 0.75)
    if not rate_differs(is_late.astype(np.int64), is_positive):
        return False
    return not 1 / _PLAIN_RATIO < is_positive[is_late].mean() / is_positive.mean() < _PLAIN_RATIO


def has_bad_days(days: Ints, is_positive: Flags) -> bool:
    """Whether the rate swings from day to day, and the weekday does not explain that. `days` count from 0.

    A model that reads the weekday would then learn on which ones the bad days happened to fall.
    """
    sizes = np.bincount(days)
    has_rows = np.flatnonzero(sizes)
    weekdays = np.unique(has_rows % _DAYS_A_WEEK, return_inverse=True)[1]
    between_freedom = weekdays.max()
    within_freedom = len(has_rows) - between_freedom - 1
    if min(between_freedom, within_freedom) < 1:
        return False
    sizes = sizes[has_rows]
    angles = _to_angles(np.bincount(days, is_positive)[has_rows], sizes)
    by_weekday = (np.bincount(weekdays, sizes * angles) / np.bincount(weekdays, sizes))[weekdays]
    within = sizes @ (angles - by_weekday) ** 2
    if chi2.sf(within, within_freedom) >= SIGNIFICANCE:
        return False
    between = sizes @ (by_weekday - np.average(angles, weights=sizes)) ** 2
    variance_ratio = (between / between_freedom) / (within / within_freedom)
    return bool(f_distribution.sf(variance_ratio, between_freedom, within_freedom) >= _WEEKDAY_SIGNIFICANCE)


def entities_have_bursts(times: Floats, entities: Ints, is_positive: Flags) -> bool:
    """Whether an entity's positives follow each other more often than they would if its rows were shuffled."""
    observed, expected = _count_successive_positives(times, entities, is_positive)
    return bool(poisson.sf(observed - 1, expected) < SIGNIFICANCE)


def entities_have_own_bursts(times: Floats, entities: Ints, is_positive: Flags) -> bool:
    """A stricter `entities_have_bursts`, for any column. It discounts copies, and days that are bad for all."""
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(len(times))
    _, ranks = np.unique(times, return_inverse=True)
    _, firsts = np.unique((entities * len(times) + ranks)[shuffled], return_index=True)
    rows = shuffled[firsts]  # one for each entity and time
    times, entities, is_positive = times[rows], entities[rows], is_positive[rows]

    observed, expected = _count_successive_positives(times, entities, is_positive)
    if observed <= _MIN_BURST_RATIO * expected:
        return False
    # What rows that are dealt to entities at random show too is not the entities' own.
    dealt_observed, dealt_expected = _count_successive_positives(times, rng.permutation(entities), is_positive)
    expected *= max((dealt_observed + 1) / (dealt_expected + 1), 1)
    return bool(observed > _MIN_BURST_RATIO * expected and poisson.sf(observed - 1, expected) < _OWN_BURST_SIGNIFICANCE)


def entities_have_lasting_risk(times: Floats, entities: Ints, is_positive: Flags) -> bool:
    """Whether the entities with more positives in the first half of `times` tend to have more in the second."""
    is_late = times > np.median(times)
    residuals = is_positive - is_positive.mean()
    products = np.bincount(entities, residuals * is_late) * np.bincount(entities, residuals * ~is_late)
    return bool(products.sum() > _LASTING_RISK_Z * np.sqrt(products @ products))


def _count_successive_positives(times: Floats, entities: Ints, is_positive: Flags) -> tuple[int, float]:
    """Returns how often an entity's positive follows another, and how often it would if its rows were shuffled."""
    order = np.lexsort((np.random.default_rng(0).random(len(times)), times, entities))
    is_next = entities[order[1:]] == entities[order[:-1]]
    observed = np.count_nonzero(is_next & is_positive[order[1:]] & is_positive[order[:-1]])
    positives = np.bincount(entities, is_positive)
    return int(observed), float(np.sum(positives * (positives - 1) / np.bincount(entities).clip(1)))


def _cut_into_blocks(times: Floats, is_positive: Flags) -> list[Ints]:
    """Numbers the rows' blocks of time, once coarsely and once finely."""
    most_blocks = max(2, min(is_positive.sum(), (~is_positive).sum()) // _RARE_ROWS_PER_BLOCK)
    return [number_periods(times, min(count, most_blocks)) for count in _BLOCK_COUNTS]


def _to_angles(positives: Floats | Ints, sizes: Ints) -> Floats:
    """Anscombe's transform of rates, whose variance is then one over the size."""
    return np.asarray(2 * np.arcsin(np.sqrt((positives + 3 / 8) / (sizes + 3 / 4))))


def _departs_from_polynomial(blocks: Ints, is_positive: Flags, degree: int) -> bool:
    """A chi-squared test of the blocks' rates, on the arcsine scale, where their variance is known."""
    sizes = np.bincount(blocks)
    positions = np.flatnonzero(sizes)
    if len(positions) <= degree + 1:
        return False
    positives = np.bincount(blocks, is_positive)[positions]
    sizes = sizes[positions]
    angles = _to_angles(positives, sizes)
    curve = np.polynomial.Polynomial.fit(positions, angles, degree, w=np.sqrt(sizes))
    statistic = sizes @ (angles - curve(positions)) ** 2
    return bool(chi2.sf(statistic, len(positions) - degree - 1) < SIGNIFICANCE)


class FlatteryProbe:
    """Measures a small model both ways: on a random half of the rows, and on the other half of an order in time.

    `table` has only labelled rows. The `features` should not include that time.
    """

    def __init__(self, table: Table, features: Sequence[Feature], is_positive: Flags) -> None:
        rng = np.random.default_rng(0)
        by_class = [rng.permutation(np.flatnonzero(mask)) for mask in (is_positive, ~is_positive)]
        self._drawn = np.sort(np.concatenate([rows[:_PROBE_ROWS_PER_CLASS] for rows in by_class]))
        self._features = tuple(features)
        rows = encode_dataset(table.take(self._drawn), features)
        count = len(rows)
        self._data = LabelledRows(rows, is_positive[self._drawn], np.ones(count), rng.permutation(count))
        self._random_scores = self._cross_fit(self._data.groups % 2 == 0)

    def flattery(self, times: Floats) -> float:
        """By how many standard errors the AUC within each half of `times` is higher when rows are split at random."""
        times = times[self._drawn]
        is_later = times > np.median(times)
        scores = self._cross_fit(is_later)
        if scores is None or self._random_scores is None:
            return 0.0
        gain = 0.0
        variance = 0.0
        for is_in_half in (is_later, ~is_later):
            is_positive = self._data.is_positive[is_in_half]
            gains = _placements(self._random_scores[is_in_half], is_positive)
            gains -= _placements(scores[is_in_half], is_positive)
            gain += gains[is_positive].mean()
            variance += sum(gains[mask].var() / mask.sum() for mask in (is_positive, ~is_positive))
        # Doubled, since the two fits have luck of their own besides that of the rows.
        return float(gain / np.sqrt(2 * variance + 1e-12))

    def _cross_fit(self, is_in_half: Flags) -> Floats | None:
        """Scores each half by a model of the other. Returns None if either has too few rows of a class."""
        if np.bincount(2 * is_in_half + self._data.is_positive, minlength=4).min() < _MIN_PROBE_ROWS_PER_CLASS:
            return None
        scores = np.empty(len(is_in_half))
        for is_training in (is_in_half, ~is_in_half):
            data = self._data.take(is_training)
            encoder, encoded = Encoder.fit(self._features, data)
            problem = BinaryProblem(self._features, data, encoder, encoded, np.ones(len(encoder.inputs)))
            boosting = StochasticBoosting(problem, np.random.default_rng(0), _PROBE)
            scores[~is_training] = boosting.scores(encoder.encode(self._data.rows[~is_training]))[-1]
        return scores


def _placements(scores: Floats, is_positive: Flags) -> Floats:
    """For each row, the share of the other class that it is rightly ranked against. Each class's mean is the AUC."""
    placements = rankdata(scores)
    placements[is_positive] = (placements[is_positive] - rankdata(scores[is_positive])) / (~is_positive).sum()
    placements[~is_positive] = 1 - (placements[~is_positive] - rankdata(scores[~is_positive])) / is_positive.sum()
    return np.asarray(placements)

"""Works out the features that a history might have, for the rows that a probe learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.history.aggregator import Aggregator
from breakeven.history.inputs import InputReader
from breakeven.history.silence import find_time_range
from breakeven.model.form import (
    AMOUNT_STATISTICS,
    HALF_LIVES_TO_DECAY_AWAY,
    OUTCOME_STATISTICS,
    History,
    HistoryFeature,
    HistoryInput,
    Statistic,
)
from breakeven.tables.table import Table
from breakeven.training.history.inputs import describe_amount, describe_key_field
from breakeven.training.options import Key
from breakeven.training.preprocessing.inputs import Bins
from breakeven.training.validation.timelines import rank_correlation

# These start from nothing, and take some half-lives to reach their level.
_FILLING_STATISTICS = ("count", "total", "known", "positives")
# After this many half-lives a sum has stopped filling. Until then, it must not rise with time more than this.
_HALF_LIVES_TO_FILL = 6
_MAX_FILLING_CORRELATION = 0.35

_ROWS_FOR_EDGES = 600  # of each class
_EDGE_QUANTILES = np.r_[0.003, 0.01, 0.025, np.linspace(0.05, 0.95, 26), 0.975, 0.99, 0.997]
# Entities are worked through in parts of about this many records, to bound the memory.
_PART_RECORDS = 250_000


class Candidate(NamedTuple):
    """A feature that a history might have. A `trend` is against the mean at the half-life `baseline`."""

    key: Key
    statistic: Statistic
    half_life: float
    amount: str | None = None
    baseline: float | None = None

    @property
    def half_lives(self) -> set[float]:
        return {each for each in (self.half_life, self.baseline) if each is not None}


@dataclass(frozen=True)
class Pool:
    """Candidates, with their values in the probe's rows as `bins`, (candidates, rows)."""

    candidates: list[Candidate]
    bins: Bins

    @classmethod
    def join(cls, pools: Sequence[Self]) -> Self:
        return cls([each for pool in pools for each in pool.candidates], np.vstack([pool.bins for pool in pools]))


class Stream:
    """All of a table's rows as records, of which the probe's `rows` are read. Each column is read once."""

    def __init__(
        self,
        table: Table,
        time: HistoryInput,
        outcome_delay: float | None,
        outcomes: Ints,
        rows: Ints,
        is_positive: Flags,
    ) -> None:
        self._table = table
        self._time = time
        self._outcomes = outcomes
        self._rows = rows
        self._is_positive = is_positive
        self._read = cache(lambda each: InputReader([each]).read_dataset(table)[:, 0])
        self.outcome_delay = outcome_delay
        self.times: Floats = self._read(time)
        self.span = _measure_span(self.times[self.times <= np.nanmax(self.times[rows])])

    def read_hashes(self, name: str) -> Floats:
        return self._read(describe_key_field(self._table, name))

    def read_entities(self, key: Key) -> Ints:
        """Each row's entity, which is negative if it has none."""
        history = self.build_history([Candidate(key, "count", 1.0)])
        return Aggregator(history).entities_of(self._read_values(history))[:, 0]

    def build_history(self, candidates: Sequence[Candidate]) -> History:
        """The history that has just these features, as yet without names."""
        keys = list(dict.fromkeys(each.key for each in candidates))
        amounts = list(dict.fromkeys(each.amount for each in candidates if each.amount is not None))
        scales = sorted({half_life for each in candidates for half_life in each.half_lives})
        features = [
            HistoryFeature(
                name="",
                key=keys.index(each.key),
                statistic=each.statistic,
                half_life=scales.index(each.half_life),
                amount=0 if each.amount is None else amounts.index(each.amount),
            )
            for each in candidates
        ]
        return History(
            time=self._time,
            keys=tuple(tuple(describe_key_field(self._table, name) for name in key) for key in keys),
            amounts=tuple(describe_amount(self._table, name) for name in amounts),
            half_lives=tuple(map(float, scales)),
            outcome_delay=None if self.outcome_delay is None else float(self.outcome_delay),
            features=tuple(features),
        )

    def build_pool(self, key: Key, half_lives: Sequence[float], amounts: Sequence[str] = ()) -> Pool:
        """Every statistic of one key that is no clock: those of `amounts` if there are any, and else the others."""
        candidates = self._list_candidates(key, half_lives, amounts)
        bins = self._bin(self._compute_features(self.build_history(candidates)))
        is_kept = ~self._find_clocks(candidates, bins) & (bins.min(axis=1) < bins.max(axis=1))
        return Pool([each for each, keep in zip(candidates, is_kept, strict=True) if keep], bins[is_kept])

    def _list_candidates(self, key: Key, half_lives: Sequence[float], amounts: Sequence[str]) -> list[Candidate]:
        if not amounts:
            statistics: list[Statistic] = ["count", *(() if self.outcome_delay is None else OUTCOME_STATISTICS)]
            sums = [Candidate(key, statistic, half_life) for statistic in statistics for half_life in half_lives]
            return [*sums, Candidate(key, "days_since", self._find_silence_half_life(half_lives))]
        return [
            Candidate(key, statistic, half_life, amount, half_lives[-1] if statistic == "trend" else None)
            for amount in amounts
            for statistic in AMOUNT_STATISTICS
            for half_life in half_lives
            # A ratio of numbers of either sign means nothing.
            if statistic != "over_mean" or not (self._read(describe_amount(self._table, amount)) < 0).any()
        ]

    def _find_silence_half_life(self, half_lives: Sequence[float]) -> float:
        """A silence is told apart only until a record has decayed away, so that must take about the whole span."""
        return next((each for each in half_lives if HALF_LIVES_TO_DECAY_AWAY * each >= self.span), half_lives[-1])

    def _read_values(self, history: History) -> Floats:
        return np.column_stack([self._read(each) for each in history.inputs])

    def _compute_features(self, history: History) -> Floats:
        """The features of a history of one key, (features, the probe's rows)."""
        aggregator = Aggregator(history)
        values = self._read_values(history)
        entities = aggregator.entities_of(values)[:, 0]
        is_past = np.isin(entities, entities[self._rows])
        is_past[self._rows] = False
        part_count = 1 + np.count_nonzero(is_past) // _PART_RECORDS
        parts = entities % part_count
        features = np.empty((len(history.features), len(self._rows)))
        for part in range(part_count):
            is_read = parts[self._rows] == part
            records = np.concatenate([self._rows[is_read], np.flatnonzero(is_past & (parts == part))])
            read = aggregator.compute_features(values[records], self._outcomes[records], int(is_read.sum()))
            features[:, is_read] = read.T
        return features

    def _bin(self, features: Floats) -> Bins:
        """Cuts at the quantiles of both classes together, so that the rarer one has bins of its own."""
        by_class = [np.flatnonzero(mask) for mask in (self._is_positive, ~self._is_positive)]
        drawn = np.concatenate([rows[np.linspace(0, len(rows) - 1, _ROWS_FOR_EDGES).astype(int)] for rows in by_class])
        edges = np.sort(features[:, drawn], axis=1)[:, (_EDGE_QUANTILES * len(drawn)).astype(int)]
        bins = np.empty(features.shape, np.uint8)
        for index, values in enumerate(features):
            bins[index] = np.searchsorted(edges[index], values)
        return bins

    def _find_clocks(self, candidates: Sequence[Candidate], bins: Bins) -> Flags:
        """Marks the sums that are still filling, and plainly so. In use they would pass all that was learned from."""
        times = self.times[self._rows]
        is_used = ~self._is_positive & (times >= np.nanquantile(times, 1 / 3))
        is_clock = np.zeros(len(candidates), np.bool_)
        for index, each in enumerate(candidates):
            span = self.span - ((self.outcome_delay or 0) if each.statistic in OUTCOME_STATISTICS else 0)
            if each.statistic in _FILLING_STATISTICS and _HALF_LIVES_TO_FILL * each.half_life > span:
                correlation = rank_correlation(times[is_used], bins[index, is_used].astype(np.float64))
                is_clock[index] = abs(correlation) > _MAX_FILLING_CORRELATION
        return is_clock


def _measure_span(times: Floats) -> float:
    """From the first time to the last, leaving out a few that lie far from all others, such as one of 1970."""
    first, last = find_time_range(times)
    margin = last - first
    return float(np.ptp(times[(times >= first - margin) & (times <= last + margin)] if margin else times))

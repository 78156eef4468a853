"""Chooses a history's keys, amounts, half-lives and features, by what they add to a probe of the other features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.history.inputs import InputReader
from breakeven.history.wording import with_feature_names
from breakeven.model.form import MAX_HISTORY_AMOUNTS, History, HistoryInput, with_gap_features
from breakeven.model.gaps import GapAppender
from breakeven.tables.table import Table
from breakeven.training.history.candidates import list_amount_columns, list_half_lives, list_pairs
from breakeven.training.history.outcomes import find_mature_until, read_outcomes
from breakeven.training.history.probe import Probe
from breakeven.training.history.selection import Selector
from breakeven.training.history.stream import Candidate, Pool, Stream
from breakeven.training.options import HistoryOptions, Key, TrainingOptions
from breakeven.training.preprocessing.gaps import choose_gaps
from breakeven.training.preprocessing.inputs import Bins, Encoder
from breakeven.training.validation.plan import ValidationPlan
from breakeven.training.validation.sample import TrainingSample

# The probe learns from at most this many rows of the rarer side, and of both.
_MAX_RARE_ROWS = 12_000
_MAX_PROBE_ROWS = 36_000
# Only the most promising are tried in full.
_MAX_SINGLE_KEYS = 5
_MAX_PAIRS = 3
_MAX_AMOUNTS = 5
_KEYS_FOR_SCREENING = 2


@dataclass(frozen=True)
class Choice:
    """A history, the seconds that its rows span, and whether any of its features was found to pay."""

    history: History
    span: float
    pays: bool


def choose_history(
    table: Table,
    plan: ValidationPlan,
    options: TrainingOptions,
    stated: HistoryOptions,
    *,
    time: HistoryInput,
    columns: list[str],
    plain: TrainingSample | None,
    hidden: Sequence[str],
) -> Choice:
    """`columns` may be keys. The probe starts with the features of `plain`, but for those that are `hidden`."""
    labels = plan.labels
    is_positive = labels.codes == len(labels.classes) - 1
    drawn = _draw_rows(is_positive)
    rows = labels.rows[drawn]
    is_positive = is_positive[drawn]
    times = InputReader([time]).read_dataset(table)[:, 0]
    mature_until = find_mature_until(plan.validation, time)
    outcomes = read_outcomes(table, options.target, labels.classes, times, mature_until)
    delay = None if options.outcome_delay_days is None else options.outcome_delay_days * SECONDS_PER_DAY
    stream = Stream(table, time, delay, outcomes, rows, is_positive)
    values, bins = _encode_base_features(plain, hidden, drawn)
    probe = Probe(values, bins, is_positive, np.nan_to_num(times[rows], nan=np.nanmin(times)))
    has_unit = plan.timeline is not None and plan.timeline.has_unit
    search = _Search(table, stream, probe, rows, has_unit=has_unit)

    keys = list(stated.keys or search.screen_keys(columns))
    amounts = stated.amounts
    if amounts is None:
        amounts = search.screen_amounts(list_amount_columns(table, plan, options, times), keys)
    selector = Selector(
        probe=probe,
        pool=search.build_pool(keys, amounts, stated),
        entities_of=search.entities_of,
        stated_keys=stated.keys or (),
        stated_amounts=stated.amounts or (),
    )
    paying = selector.select()
    # With nothing that pays, the likeliest key is kept: one that the labels had picked would flatter the figures.
    needed_keys = stated.keys or ([] if paying else [(columns[0],)])
    history = search.build_history(paying, needed_keys, stated.amounts or ())
    return Choice(with_feature_names(history, table.columns, has_unit=has_unit), stream.span, pays=bool(paying))


def _draw_rows(is_positive: Flags) -> Ints:
    """Indices in the sample. Negatives and positives are thinned apart, which changes only the level."""
    rarer, commoner = sorted((np.flatnonzero(is_positive), np.flatnonzero(~is_positive)), key=len)
    # Not by the seed, so that another seed gives the same history.
    rng = np.random.default_rng(0)
    rarer = rng.permutation(rarer)[:_MAX_RARE_ROWS]
    return np.sort(np.concatenate([rarer, rng.permutation(commoner)[: _MAX_PROBE_ROWS - len(rarer)]]))


def _encode_base_features(plain: TrainingSample | None, hidden: Sequence[str], drawn: Ints) -> tuple[Floats, Bins]:
    kept = [] if plain is None else [index for index, each in enumerate(plain.features) if each.name not in hidden]
    if plain is None or not kept:
        return np.zeros((1, len(drawn))), np.zeros((1, len(drawn)), np.uint8)
    features = [plain.features[index] for index in kept]
    data = plain.labelled_rows(drawn, plain.n_classes - 1)
    gaps = choose_gaps(features, data.rows[:, kept])
    data = replace(data, rows=np.asfortranarray(GapAppender(gaps, len(kept))(data.rows[:, kept])))
    _, encoded = Encoder.fit(with_gap_features(features, gaps), data)
    return encoded.values, encoded.bins


class _Search:
    """Narrows the keys and amounts down to those that are worth trying in full."""

    def __init__(self, table: Table, stream: Stream, probe: Probe, rows: Ints, *, has_unit: bool) -> None:
        self._table = table
        self._stream = stream
        self._probe = probe
        self.entities_of = cache(lambda key: np.unique(stream.read_entities(key)[rows], return_inverse=True)[1])
        self._half_lives_of = cache(
            lambda key: list_half_lives(stream.times, stream.read_entities(key), stream.span, has_unit=has_unit)
        )
        self._plain_pool_of = cache(lambda key: stream.build_pool(key, self._half_lives_of(key)))

    def screen_keys(self, columns: Sequence[str]) -> list[Key]:
        """The likeliest columns are always tried, since what an entity's amounts tell cannot be seen yet."""
        singles: list[Key] = [(name,) for name in columns]
        if len(singles) > _MAX_SINGLE_KEYS:
            others = sorted(singles[_KEYS_FOR_SCREENING:], key=self._promise_of, reverse=True)
            singles = [*singles[:_KEYS_FOR_SCREENING], *others][:_MAX_SINGLE_KEYS]
        names = list(dict.fromkeys([*(name for (name,) in singles), *columns]))
        pairs = list_pairs(self._table, names, self._stream.read_hashes)
        return singles + sorted(pairs, key=self._promise_of, reverse=True)[:_MAX_PAIRS]

    def screen_amounts(self, columns: Sequence[str], keys: Sequence[Key]) -> tuple[str, ...]:
        if len(columns) <= _MAX_AMOUNTS:
            return tuple(columns)
        # An amount's sums also tell how many records there were, which must not count as its own merit.
        best_keys = sorted(keys, key=self._promise_of, reverse=True)
        screened = list(dict.fromkeys([*keys[:_KEYS_FOR_SCREENING], best_keys[0]]))
        probe = self._probe.with_inputs(Pool.join([self._plain_pool_of(key) for key in screened]).bins)
        promises = dict.fromkeys(columns, 0.0)
        for key in screened:
            for start in range(0, len(columns), MAX_HISTORY_AMOUNTS):
                amounts = [name for name in columns[start : start + MAX_HISTORY_AMOUNTS] if name not in key]
                pool = self._stream.build_pool(key, self._half_lives_of(key)[::-2][::-1], amounts)
                for each, gain in zip(pool.candidates, probe.find_cuts(pool.bins).gains, strict=True):
                    if each.amount is not None:
                        promises[each.amount] = max(promises[each.amount], gain)
        return tuple(sorted(columns, key=promises.__getitem__, reverse=True)[:_MAX_AMOUNTS])

    def build_pool(self, keys: Sequence[Key], amounts: Sequence[str], stated: HistoryOptions) -> Pool:
        pools = [self._plain_pool_of(key) for key in keys]
        for key in keys:
            own_amounts = [name for name in amounts if name not in key]
            if own_amounts and (len(key) == 1 or stated.keys):
                pools.append(self._stream.build_pool(key, self._half_lives_of(key), own_amounts))
        return Pool.join(pools)

    def build_history(self, paying: list[Candidate], keys: Sequence[Key], amounts: Sequence[str]) -> History:
        """The history of the `paying` features, and of one more for each of `keys` and `amounts` that has none."""
        features = list(paying)

        def usual_half_life(key: Key) -> float:
            rungs = self._half_lives_of(key)
            in_use = sorted({half_life for each in features for half_life in each.half_lives}) or rungs
            # Short enough that a sum has filled.
            return max((each for each in in_use if each <= self._stream.span / 6), default=in_use[0])

        for key in keys:
            if all(each.key != key for each in features):
                features.append(Candidate(key, "count", usual_half_life(key)))
        for amount in amounts:
            if all(each.amount != amount for each in features):
                features.append(Candidate(features[0].key, "above_mean", usual_half_life(features[0].key), amount))
        # In an order that another choice of the same columns shares.
        column_order = list(self._table.columns)
        features.sort(
            key=lambda each: (
                keys.index(each.key) if each.key in keys else len(keys),
                [column_order.index(name) for name in each.key],
                -1 if each.amount is None else column_order.index(each.amount),
                each.statistic,
                each.half_life,
            )
        )
        longest = max(half_life for each in features for half_life in each.half_lives)
        features = [each._replace(half_life=longest) if each.statistic == "days_since" else each for each in features]
        return self._stream.build_history(features)

    def _promise_of(self, key: Key) -> float:
        return float(self._probe.find_cuts(self._plain_pool_of(key).bins).gains.max(initial=0))

"""Turns records into the features of a `History`, and keeps the states of their entities."""

import math
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.jit import kernel
from breakeven.history import kernels
from breakeven.history.inputs import KEY_BITS
from breakeven.model.form import History, HistoryInput, Statistic

NO_ENTITY = -1
UNKNOWN, NEGATIVE, POSITIVE = -1, 0, 1  # a record's outcome

States = dict[int, bytes]  # by entity, laid out as `kernels` says; empty for one that has no record left

_FLOAT = np.dtype("<f8")
_KEY_MULTIPLIER = 0x2545F4914F6CDD1D  # any large odd number; stored histories depend on it
_KEY_MASK = 2**KEY_BITS - 1
# Outcomes are kept by ticks of the longest of these that fits so many times in the delay. That bounds a state's size.
_TICK_SECONDS = (0.001, 0.01, 0.1, 1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86_400)
_MIN_TICKS_PER_DELAY = 96


class Reading(NamedTuple):
    """Records' features (records, features), and by how many seconds each came too late to see only earlier ones."""

    features: Floats
    lateness: Floats


class Aggregator:
    """Works on matrices of values that have a column for each of `inputs`, by default the history's own.

    It holds no state, and is safe to share between threads.
    """

    def __init__(self, history: History, inputs: Sequence[HistoryInput] | None = None) -> None:
        self.history = history
        columns = {each.identity: index for index, each in enumerate(history.inputs if inputs is None else inputs)}
        self.time_column = columns[history.time.identity]
        self.key_columns = [[columns[each.identity] for each in key] for key in history.keys]
        self._amount_columns = np.array([columns[each.identity] for each in history.amounts], np.int64)
        statistics = get_args(Statistic)
        features = [
            (each.key, statistics.index(each.statistic), each.half_life, each.amount) for each in history.features
        ]
        delay = float(history.outcome_delay or 0)
        self._rules = kernels.Rules(
            half_lives=np.array(history.half_lives, np.float64),
            outcome_delay=delay,
            tick=float(max((tick for tick in _TICK_SECONDS if tick * _MIN_TICKS_PER_DELAY <= delay), default=0)),
            horizon=float(history.horizon),
            features=np.array(features, np.int64).reshape(-1, 4),
        )
        self._no_past = kernels.features_with_no_past(self._rules)

    def entities_of(self, values: Floats) -> Ints:
        """Each record's entity for each key, (records, keys). It is `NO_ENTITY` without the key or the time."""
        entities = np.empty((len(values), len(self.key_columns)), np.int64)
        for key, columns in enumerate(self.key_columns):
            entities[:, key] = combine_keys(values.take(columns, axis=1))
        entities[np.isnan(values[:, self.time_column])] = NO_ENTITY
        return entities

    def features_with_no_past(self, record_count: int) -> Floats:
        """The features of records whose entities are all new."""
        return self._no_past[None].repeat(record_count, axis=0)

    def compute_features(self, values: Floats, outcomes: Ints, read_count: int | None = None) -> Floats:
        """The features of records that have no past but each other: of all, or of the first `read_count`."""
        read_count = len(values) if read_count is None else read_count
        reading = Reading(self.features_with_no_past(read_count), np.zeros(read_count))
        changes = self._describe_changes(values, np.ones(len(values)), count_outcomes(outcomes))
        rules = self._rules._replace(expects_more=False)
        kernels.update_entities(np.empty(0), self._plan_visits(values), changes, rules, *reading)
        return reading.features

    def read_and_add(self, states: States, values: Floats, counts: Floats) -> Reading:
        """Reads records in time order, and adds those whose entry in `counts` is 1 to `states`."""
        reading = Reading(self.features_with_no_past(len(values)), np.zeros(len(values)))
        self._update(states, values, counts, np.zeros((len(values), 2)), reading)
        return reading

    def add(self, states: States, values: Floats, counts: Floats, outcome_counts: Floats) -> None:
        """Adds records and outcomes to `states`. Negative counts take them out; see also `count_outcomes`."""
        self._update(states, values, counts, outcome_counts, Reading(np.empty((0, 0)), np.empty(0)))

    def split_states(self, stored: bytes | bytearray) -> States:
        """The states that lie end to end in `stored`."""
        floats = np.frombuffer(stored, _FLOAT)
        ends = kernels.find_state_ends(floats, len(self._amount_columns), len(self._rules.half_lives))
        starts = np.concatenate([[0], ends])[:-1]
        return _slice_states(bytes(stored), floats[starts + kernels.ID].astype(np.int64).tolist(), ends)

    def count_records(self, state: bytes) -> int:
        """How many records an entity's state was made of."""
        return int(np.frombuffer(state, _FLOAT)[kernels.RECORDS])

    def last_time(self, state: bytes) -> float:
        """The time of an entity's latest record."""
        floats = np.frombuffer(state, _FLOAT)
        recent_count = int(floats[kernels.RECENT_COUNT])
        if recent_count == 0:
            return float(floats[kernels.FOLD_TIME])
        return float(floats[kernels.HEADER_SIZE + (recent_count - 1) * (2 + 2 * len(self._amount_columns))])

    def _update(self, states: States, values: Floats, counts: Floats, outcome_counts: Floats, reading: Reading) -> None:
        visits = self._plan_visits(values)
        entities = list(dict.fromkeys(visits.entities.tolist()))
        stored = np.frombuffer(bytearray().join([states.get(entity, b"") for entity in entities]), _FLOAT)
        changes = self._describe_changes(values, counts, outcome_counts)
        updated, ends = kernels.update_entities(stored, visits, changes, self._rules, *reading)
        states.update(_slice_states(updated.tobytes(), entities, ends))

    def _plan_visits(self, values: Floats) -> kernels.Visits:
        by_time = np.argsort(values[:, self.time_column], kind="stable")
        entities = self.entities_of(values)[by_time].ravel()
        order = np.argsort(entities, kind="stable")[np.count_nonzero(entities == NO_ENTITY) :]
        positions, keys = np.divmod(order, len(self.key_columns))
        return kernels.Visits(entities[order], by_time[positions], keys)

    def _describe_changes(self, values: Floats, counts: Floats, outcome_counts: Floats) -> kernels.Changes:
        if self.history.outcome_delay is None:
            outcome_counts = np.zeros_like(outcome_counts)
        times = np.ascontiguousarray(values[:, self.time_column])
        return kernels.Changes(times, values.take(self._amount_columns, axis=1), counts, outcome_counts)


@kernel
def combine_keys(hashes: Floats) -> Ints:
    """The entity that each row of `hashes` names, which has a column for each field of one key."""
    entities = np.zeros(len(hashes), np.int64)
    for row in range(len(hashes)):
        for value in hashes[row]:
            if math.isnan(value):
                entities[row] = NO_ENTITY
                break
            entities[row] = (entities[row] * _KEY_MULTIPLIER - np.int64(value)) & _KEY_MASK
    return entities


def count_outcomes(outcomes: Ints) -> Floats:
    """What each of these outcomes adds to the known ones and to the positive ones, as (records, 2)."""
    return np.column_stack([outcomes != UNKNOWN, outcomes == POSITIVE]).astype(np.float64)


def outcomes_of_classes(codes: Ints, class_count: int) -> Ints:
    """Outcomes from indices of classes, of which the last is the positive one, and -1 is none."""
    return np.where(codes < 0, UNKNOWN, np.where(codes == class_count - 1, POSITIVE, NEGATIVE))


def _slice_states(stored: bytes, entities: list[int], ends: Ints) -> States:
    stops = (ends * _FLOAT.itemsize).tolist()
    return {entity: stored[start:stop] for entity, start, stop in zip(entities, [0, *stops], stops, strict=False)}

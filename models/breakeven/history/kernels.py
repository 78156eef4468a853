"""The kernel that keeps entities' decayed sums, and reads features from them.

A decayed sum is `Σ value · 2^(-age / half-life)`. An entity's *state* is these float64s, which the service stores:

    header  (5,)                   its id, its number of records, its fold time, and the lengths of the next two
    recent  (times, 1 + sums)      its latest distinct times, ascending: the time, and the sums of its records
    ticks   (ticks, 3)             outcomes by tick, ascending: when they count from, the known and the positive
    folded  (sums + 2, half-lives) at the fold time: the sums of records, and the known and positive outcomes

The sums of records are their number, each amount's total, and for each amount the number of records that have it.

Only an entity with more than `RECENT_TIMES` distinct times has `folded`, which holds all up to the fold time. Keeping
the recent ones apart lets a record leave out those of its own time or later, so that neither a file's order nor a wrong
timestamp changes what it sees. Folding cannot be undone, so it stops before a long silence, after which the times may
be wrong, until there are `MAX_RECENT_TIMES`. The sums are the same in whatever order records come, and one is taken
out by adding its negative. A change to this layout needs a migration.
"""

import math
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.jit import kernel, step

RECENT_TIMES = 16  # up to that of the record which is added. Later ones, which may be wrong, do not push these out
MAX_RECENT_TIMES = 256
# A silence is long if it lasts the longest half-life, or about this many of the entity's usual gaps.
_GAPS_IN_A_LONG_SILENCE = 30

ID, RECORDS, FOLD_TIME, RECENT_COUNT, TICK_COUNT = range(5)
HEADER_SIZE = 5
TICK_SIZE = 3

# The codes of `form.Statistic`, in its order.
COUNT, TOTAL, OVER_MEAN, ABOVE_MEAN, KNOWN, POSITIVES, POSITIVE_RATE, DAYS_SINCE, MEAN, TREND = range(10)

_SECONDS_PER_DAY = 86_400.0
# A mean or a rate fades to its neutral value once its records weigh less than this.
_FADING_WEIGHT = 0.01
# Features are rounded, so that the order in which floats were added cannot move one across a tree's threshold.
_ROUNDING = 1e7


class Rules(NamedTuple):
    """What is kept of an entity, and what is read from it. Times are in seconds."""

    half_lives: Floats
    outcome_delay: float
    tick: float  # an outcome's time is rounded up to a multiple of this
    horizon: float  # the longest time since an entity's last record that is told apart
    features: Ints  # (features, 4): the key, the statistic, the half-life and the amount of each
    expects_more: bool = True  # whether the states are kept for further records, which may have earlier times


class Changes(NamedTuple):
    """Records, and what each adds to its entities. A record that is only read adds zeros."""

    times: Floats
    amounts: Floats  # (records, amounts), with NaN for none
    counts: Floats  # 1 to add the record, -1 to take it out, or 0
    outcomes: Floats  # (records, 2): what it adds to the known outcomes, and to the positive ones


class Visits(NamedTuple):
    """An entry for each record and key that has a value, by entity and then by time."""

    entities: Ints
    records: Ints
    keys: Ints


class _State(NamedTuple):
    """One entity's state, in arrays with room to grow."""

    header: Floats
    recent: Floats
    ticks: Floats
    folded: Floats


@kernel
def update_entities(
    stored: Floats, visits: Visits, changes: Changes, rules: Rules, features: Floats, lateness: Floats
) -> tuple[Floats, Ints]:
    """Reads each record's features, and then adds it to its entities.

    `stored` has the states of those visited entities that have one, end to end and in their order. It returns their new
    states likewise, with where each ends; that of an entity with no record is empty. It fills `features`
    (records, features), and raises each record's `lateness` to how far it lies before a fold time. Those two may be
    shorter than the records, of which the others are then only added.
    """
    visit_count = len(visits.entities)
    amount_count = changes.amounts.shape[1]
    folded = np.zeros((3 + 2 * amount_count, len(rules.half_lives)))
    sums = np.zeros_like(folded)
    recent = np.zeros((MAX_RECENT_TIMES + 1, 2 + 2 * amount_count))
    ticks = np.empty((len(stored) // TICK_SIZE + visit_count, TICK_SIZE))
    state = _State(np.zeros(HEADER_SIZE), recent, ticks, folded)
    most_growth = HEADER_SIZE + recent.shape[1] + TICK_SIZE + folded.size
    updated = np.empty(len(stored) + visit_count * most_growth)  # pages that stay unused take no memory
    ends = np.empty(visit_count, np.int64)

    read_to = written_to = entity_count = 0
    for visit in range(visit_count):
        entity = visits.entities[visit]
        if visit == 0 or visits.entities[visit - 1] != entity:
            read_to = _load(stored, read_to, entity, state)
        record = visits.records[visit]
        time = changes.times[record]
        if record < len(features):
            lateness[record] = max(lateness[record], state.header[FOLD_TIME] - time)
            silence = _sum_before(state, time, rules, sums)
            _write_features(sums, silence, changes.amounts[record], visits.keys[visit], rules, features[record])
        _add_record(state, time, changes.counts[record], changes.amounts[record], rules)
        _add_outcome(state, time, changes.outcomes[record], rules)
        if visit == visit_count - 1 or visits.entities[visit + 1] != entity:
            written_to = _store(state, updated, written_to)
            ends[entity_count] = written_to
            entity_count += 1
    return updated[:written_to], ends[:entity_count]


@kernel
def features_with_no_past(rules: Rules) -> Floats:
    """The features of a record whose entities are all new, or missing."""
    features = np.empty(len(rules.features))
    sums = np.zeros((5, 1))  # with one amount and one half-life
    for feature in range(len(rules.features)):
        _, statistic, _, _ = rules.features[feature]
        features[feature] = _read_statistic(statistic, sums, 0, 0, math.nan, rules.horizon)
    return features


@kernel
def find_state_ends(stored: Floats, amount_count: int, half_life_count: int) -> Ints:
    """Where each state ends, of some that lie end to end."""
    ends = np.empty(len(stored) // HEADER_SIZE, np.int64)
    position = count = 0
    while position < len(stored):
        size = HEADER_SIZE + stored[position + RECENT_COUNT] * (2 + 2 * amount_count)
        size += stored[position + TICK_COUNT] * TICK_SIZE
        if stored[position + FOLD_TIME] > -math.inf:
            size += (3 + 2 * amount_count) * half_life_count
        position += int(size)
        ends[count] = position
        count += 1
    return ends[:count]


@step
def _load(stored: Floats, position: int, entity: int, state: _State) -> int:
    """Reads the entity's state if it is the next one, and else starts a new one. Returns where the next begins."""
    header = state.header
    for row in range(len(state.folded)):
        for column in range(state.folded.shape[1]):
            state.folded[row, column] = 0.0
    if position == len(stored) or stored[position + ID] != entity:
        header[ID] = entity
        header[RECORDS] = header[RECENT_COUNT] = header[TICK_COUNT] = 0.0
        header[FOLD_TIME] = -math.inf
        return position
    for index in range(HEADER_SIZE):
        header[index] = stored[position + index]
    position = _read_rows(stored, position + HEADER_SIZE, state.recent, int(header[RECENT_COUNT]))
    position = _read_rows(stored, position, state.ticks, int(header[TICK_COUNT]))
    if header[FOLD_TIME] > -math.inf:
        position = _read_rows(stored, position, state.folded, len(state.folded))
    return position


@step
def _store(state: _State, stored: Floats, position: int) -> int:
    """Writes the state, unless it has no record left. Returns where it ends."""
    header = state.header
    if header[RECORDS] <= 0:
        return position
    for index in range(HEADER_SIZE):
        stored[position + index] = header[index]
    position = _write_rows(state.recent, int(header[RECENT_COUNT]), stored, position + HEADER_SIZE)
    position = _write_rows(state.ticks, int(header[TICK_COUNT]), stored, position)
    if header[FOLD_TIME] > -math.inf:
        position = _write_rows(state.folded, len(state.folded), stored, position)
    return position


@step
def _read_rows(stored: Floats, position: int, rows: Floats, row_count: int) -> int:
    for row in range(row_count):
        for column in range(rows.shape[1]):
            rows[row, column] = stored[position]
            position += 1
    return position


@step
def _write_rows(rows: Floats, row_count: int, stored: Floats, position: int) -> int:
    for row in range(row_count):
        for column in range(rows.shape[1]):
            stored[position] = rows[row, column]
            position += 1
    return position


@step
def _sum_before(state: _State, time: float, rules: Rules, sums: Floats) -> float:
    """Fills `sums` with what is known at `time`, and returns the seconds since the last record before it.

    What is folded cannot be left out, so a record from before the fold time sees it, as at that time.
    """
    last_time = state.header[FOLD_TIME]
    for scale in range(len(rules.half_lives)):
        weight = _decay(max(time - last_time, 0.0), rules.half_lives[scale])
        for row in range(len(sums)):
            sums[row, scale] = weight * state.folded[row, scale]
    for index in range(int(state.header[RECENT_COUNT])):
        if state.recent[index, 0] >= time:
            break
        last_time = state.recent[index, 0]
        _add_decayed(state.recent[index], time, rules, sums, 0)
    for index in range(int(state.header[TICK_COUNT])):
        if not _has_matured(state.ticks[index, 0], time, rules):
            break
        _add_decayed(state.ticks[index], time, rules, sums, len(sums) - 2)
    return float(min(max(time - last_time, 0.0), rules.horizon))


@step
def _has_matured(counts_from: float, time: float, rules: Rules) -> bool:
    """With no delay, an outcome still does not count for the records of its own time."""
    return counts_from < time or (counts_from == time and rules.outcome_delay > 0)


@step
def _decay(age: float, half_life: float) -> float:
    return float(np.exp2(-age / half_life))


@step
def _add_decayed(entry: Floats, time: float, rules: Rules, sums: Floats, first_row: int) -> None:
    """Adds an entry, which is a time and then its values, to some rows of `sums` at `time`."""
    for scale in range(len(rules.half_lives)):
        weight = _decay(time - entry[0], rules.half_lives[scale])
        for column in range(1, len(entry)):
            sums[first_row + column - 1, scale] += weight * entry[column]


@step
def _write_features(sums: Floats, silence: float, amounts: Floats, key: int, rules: Rules, features: Floats) -> None:
    for feature in range(len(rules.features)):
        feature_key, statistic, scale, amount_index = rules.features[feature]
        if feature_key == key:
            amount = amounts[amount_index] if len(amounts) > 0 else math.nan
            features[feature] = _read_statistic(statistic, sums, scale, amount_index, amount, silence)


@step
def _read_statistic(statistic: int, sums: Floats, scale: int, index: int, amount: float, silence: float) -> float:
    """One feature, at the half-life `scale` and for the amount `index`. It is always finite."""
    known = max(sums[-2, scale], 0.0)  # taking a record out may leave a rounding error
    positives = max(sums[-1, scale], 0.0)
    if statistic == COUNT:
        value = max(sums[0, scale], 0.0)
    elif statistic == KNOWN:
        value = known
    elif statistic == POSITIVES:
        value = positives
    elif statistic == POSITIVE_RATE:
        value = positives / (known + _FADING_WEIGHT)
    elif statistic == DAYS_SINCE:
        value = silence / _SECONDS_PER_DAY
    else:
        value = _read_amount_statistic(statistic, sums, scale, index, amount)
        if not math.isfinite(value * _ROUNDING):
            value = 1.0 if statistic == OVER_MEAN else 0.0
    return float(np.rint(value * _ROUNDING) / _ROUNDING)


@step
def _read_amount_statistic(statistic: int, sums: Floats, scale: int, index: int, amount: float) -> float:
    totals = sums[1 + index]
    amount_count = (len(sums) - 3) // 2
    counts = sums[1 + amount_count + index]
    count = max(counts[scale], 0.0)
    if statistic == TOTAL:
        return float(totals[scale])
    if statistic == MEAN:
        return float(totals[scale] / max(count, _FADING_WEIGHT))
    if statistic == TREND:
        usual = _mean_with(totals[-1], max(counts[-1], 0.0), amount)
        return _mean_with(totals[scale], count, amount) - usual
    mean = (totals[scale] + _FADING_WEIGHT * amount) / (count + _FADING_WEIGHT)
    return float(amount / mean if statistic == OVER_MEAN else amount - mean)


@step
def _mean_with(total: float, count: float, amount: float) -> float:
    """The mean of earlier amounts and this one. It is NaN if this is missing and the others have faded."""
    if math.isnan(amount):
        return total / count if count > _FADING_WEIGHT else math.nan
    return (total + amount) / (count + 1)


@step
def _add_record(state: _State, time: float, count: float, amounts: Floats, rules: Rules) -> None:
    header = state.header
    if count == 0:
        return
    is_folded = time <= header[FOLD_TIME]
    length = int(header[RECENT_COUNT])
    if is_folded:
        index = _insert_row(state.recent, length, length, time)  # the spare row
    else:
        index = _find_row(state.recent, length, time)
        if index == length or state.recent[index, 0] != time:
            if count < 0:  # it was dropped once it had decayed away
                return
            _insert_row(state.recent, length, index, time)
            header[RECENT_COUNT] += 1

    entry = state.recent[index]
    header[RECORDS] += count
    entry[1] += count
    for amount in range(len(amounts)):
        if not math.isnan(amounts[amount]):
            entry[2 + amount] += count * amounts[amount]
            entry[2 + len(amounts) + amount] += count

    if is_folded:
        _add_decayed(entry, header[FOLD_TIME], rules, state.folded, 0)
    elif entry[1] == 0:
        header[RECENT_COUNT] = _remove_row(state.recent, length, index)
    elif header[RECENT_COUNT] > length:
        if header[RECENT_COUNT] > MAX_RECENT_TIMES or (index >= RECENT_TIMES and _is_safe_to_fold(state, rules)):
            _fold_oldest(state, rules)
        if index > RECENT_TIMES and _is_safe_to_fold(state, rules):  # so that a list which has grown shrinks again
            _fold_oldest(state, rules)


@step
def _is_safe_to_fold(state: _State, rules: Rules) -> bool:
    """Whether the oldest recent time follows the fold time with no long silence."""
    if not rules.expects_more or state.header[FOLD_TIME] == -math.inf:
        return True
    silence = state.recent[0, 0] - state.header[FOLD_TIME]
    records_per_half_life = state.folded[0, -1]
    return bool(silence * max(records_per_half_life / _GAPS_IN_A_LONG_SILENCE, 1.0) <= rules.half_lives[-1])


@step
def _add_outcome(state: _State, time: float, outcome: Floats, rules: Rules) -> None:
    header = state.header
    if outcome[0] == 0 and outcome[1] == 0:
        return
    counts_from = (np.ceil(time / rules.tick) * rules.tick if rules.tick > 0 else time) + rules.outcome_delay
    is_folded = counts_from <= header[FOLD_TIME]
    length = int(header[TICK_COUNT])
    index = length if is_folded else _find_row(state.ticks, length, counts_from)
    if index == length or state.ticks[index, 0] != counts_from:
        _insert_row(state.ticks, length, index, counts_from)
        length += 1

    entry = state.ticks[index]
    entry[1] += outcome[0]
    entry[2] += outcome[1]
    if is_folded:
        _add_decayed(entry, header[FOLD_TIME], rules, state.folded, len(state.folded) - 2)
    if is_folded or (entry[1] == 0 and entry[2] == 0):
        length = _remove_row(state.ticks, length, index)
    header[TICK_COUNT] = length


@step
def _fold_oldest(state: _State, rules: Rules) -> None:
    """Moves the fold time on to the oldest recent time, and folds all up to it."""
    header = state.header
    fold_time = state.recent[0, 0]
    for scale in range(len(rules.half_lives)):
        weight = _decay(fold_time - header[FOLD_TIME], rules.half_lives[scale])
        for row in range(len(state.folded)):
            state.folded[row, scale] *= weight
    header[FOLD_TIME] = fold_time
    _add_decayed(state.recent[0], fold_time, rules, state.folded, 0)
    header[RECENT_COUNT] = _remove_row(state.recent, int(header[RECENT_COUNT]), 0)
    while header[TICK_COUNT] > 0 and state.ticks[0, 0] <= fold_time:
        _add_decayed(state.ticks[0], fold_time, rules, state.folded, len(state.folded) - 2)
        header[TICK_COUNT] = _remove_row(state.ticks, int(header[TICK_COUNT]), 0)


@step
def _find_row(rows: Floats, length: int, time: float) -> int:
    """The first row whose time is not before `time`. It looks from the end, where that nearly always is."""
    index = length
    while index > 0 and rows[index - 1, 0] >= time:
        index -= 1
    return index


@step
def _insert_row(rows: Floats, length: int, index: int, time: float) -> int:
    """Inserts a row of this time and zeros, and returns its index."""
    for row in range(length, index, -1):
        for column in range(rows.shape[1]):
            rows[row, column] = rows[row - 1, column]
    rows[index, 0] = time
    for column in range(1, rows.shape[1]):
        rows[index, column] = 0.0
    return index


@step
def _remove_row(rows: Floats, length: int, index: int) -> int:
    """Returns the new length."""
    for row in range(index, length - 1):
        for column in range(rows.shape[1]):
            rows[row, column] = rows[row + 1, column]
    return length - 1

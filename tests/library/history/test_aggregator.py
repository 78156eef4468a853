import numpy as np
import polars as pl
import pytest

from breakeven.history.aggregator import Aggregator, count_outcomes
from breakeven.history.inputs import InputReader, KeyReader
from breakeven.history.kernels import RECENT_TIMES
from breakeven.model.form import Feature
from breakeven.tables.table import Table
from tests.support.histories import CARD, DAY, HOUR, build_history, obvious_features

HISTORY = build_history()
AGGREGATOR = Aggregator(HISTORY)


def stream(rows=300, seed=0, step=600):
    """Values in time order, with ties, missing keys and missing amounts; and their outcomes."""
    rng = np.random.default_rng(seed)
    times = 1.7e9 + step * np.sort(rng.integers(0, 20 * DAY / step, rows))
    values = np.column_stack(
        [times, -2 - rng.integers(0, 6, rows), -10 - rng.integers(0, 3, rows), rng.gamma(2, 30, rows)]
    )
    values[:, 1:][rng.random((rows, 3)) < 0.05] = np.nan
    return values, rng.integers(-1, 2, rows)


def states_of(values, outcomes):
    states = {}
    AGGREGATOR.add(states, values, np.ones(len(values)), count_outcomes(outcomes))
    return states


def probe(states, values):
    """What later records of every entity would see."""
    later = values[-100:].copy()
    later[:, 0] = values[:, 0].max() + HOUR * (1 + np.arange(100))
    return AGGREGATOR.read_and_add(states, later, np.zeros(100)).features


@pytest.mark.parametrize("step", [1, 600, DAY])
@pytest.mark.parametrize(("delay", "tick"), [(4 * DAY, HOUR), (0.0, 1), (None, 1)])
def test_features_are_the_decayed_sums_of_what_was_known(step, delay, tick):
    history = build_history(delay)
    values, outcomes = stream(120, step=step)
    features = Aggregator(history).compute_features(values, outcomes)
    np.testing.assert_allclose(features, obvious_features(history, values, outcomes, tick), atol=1e-6)


def test_the_order_of_a_file_changes_nothing_even_among_equal_times():
    values, outcomes = stream(step=DAY)
    order = np.argsort(outcomes, kind="stable")
    features = AGGREGATOR.compute_features(values, outcomes)
    np.testing.assert_allclose(AGGREGATOR.compute_features(values[order], outcomes[order]), features[order], atol=1e-6)


@pytest.mark.parametrize("size", [1, 7, 100])
@pytest.mark.parametrize("reported_after", [0, 3 * DAY])
def test_records_in_turn_get_the_training_features(size, reported_after):
    values, outcomes = stream(600)
    states, features = {}, []
    is_reported = np.zeros(len(values), bool)
    size = min(size, 15 if reported_after else size)  # so that no outcome is overdue by the end of a batch
    for start in range(0, len(values), size):
        batch = values[start : start + size]
        is_due = ~is_reported & (values[:, 0] + reported_after <= batch[0, 0]) & (np.arange(len(values)) < start)
        AGGREGATOR.add(states, values[is_due], np.zeros(is_due.sum()), count_outcomes(outcomes[is_due]))
        is_reported |= is_due
        states = AGGREGATOR.split_states(b"".join(states.values()))
        features.append(AGGREGATOR.read_and_add(states, batch, np.ones(len(batch))).features)
    np.testing.assert_allclose(np.vstack(features), AGGREGATOR.compute_features(values, outcomes), atol=1e-6)


def test_records_in_any_order_leave_the_same_past():
    values, outcomes = stream()
    states = {}
    for row in np.random.default_rng(1).permutation(len(values)):
        AGGREGATOR.add(states, values[[row]], np.ones(1), count_outcomes(outcomes[[row]]))
    np.testing.assert_allclose(probe(states, values), probe(states_of(values, outcomes), values), atol=1e-6)


def test_a_record_that_comes_late_sees_only_earlier_ones_while_it_is_recent():
    values, outcomes = stream()
    row = len(values) - RECENT_TIMES
    states = states_of(np.delete(values, row, axis=0), np.delete(outcomes, row))
    late, very_late = (AGGREGATOR.read_and_add(states, values[[each]], np.zeros(1)) for each in (row, 0))
    np.testing.assert_allclose(late.features[0], AGGREGATOR.compute_features(values, outcomes)[row], atol=1e-6)
    assert late.lateness[0] == 0
    assert very_late.lateness[0] > 10 * DAY


def test_taking_records_out_leaves_what_the_others_give():
    values, outcomes = stream()
    is_erased = np.arange(len(values)) % 3 == 0
    states = states_of(values, outcomes)
    AGGREGATOR.add(states, values[is_erased], -np.ones(is_erased.sum()), -count_outcomes(outcomes[is_erased]))
    others = states_of(values[~is_erased], outcomes[~is_erased])
    np.testing.assert_allclose(probe(states, values), probe(others, values), atol=1e-6)
    AGGREGATOR.add(states, values[~is_erased], -np.ones((~is_erased).sum()), -count_outcomes(outcomes[~is_erased]))
    assert set(states.values()) == {b""}


def test_times_far_in_the_future_wipe_nothing():
    values, outcomes = stream()
    wrong = values[:10] + np.array([3000 * DAY, 0, 0, 0])
    states = states_of(values, outcomes)
    AGGREGATOR.read_and_add(states, wrong, np.ones(10))
    np.testing.assert_allclose(probe(states, values), probe(states_of(values, outcomes), values), atol=1e-6)


@pytest.mark.parametrize("size", [1, 100, 1000])
@pytest.mark.parametrize(
    "is_wrong", [np.arange(1000) % 10 == 5, np.arange(1000) // 200 == 2], ids=["apart", "in a row"]
)
def test_wrong_times_among_right_ones_never_add_up_to_wipe_a_busy_entity(size, is_wrong):
    values, outcomes = stream(1000)
    values[:, 1:3] = -2, -10
    sent = values + np.outer(is_wrong, [300 * DAY, 0, 0, 0])
    states = {}
    for rows in np.split(np.arange(len(values)), len(values) // size):
        AGGREGATOR.add(states, sent[rows], np.ones(size), count_outcomes(outcomes[rows]))
    right = states_of(values[~is_wrong], outcomes[~is_wrong])
    np.testing.assert_allclose(probe(states, values), probe(right, values), atol=1e-6)


def test_the_state_of_a_key_that_every_record_shares_stays_small():
    values, outcomes = stream(100_000, step=1)
    values[:, 1:3] = -2, -10
    assert max(map(len, states_of(values, outcomes).values())) < 4000


def test_a_key_is_the_same_however_it_is_spelled_and_differs_by_secret_and_field():
    reader = KeyReader(CARD.feature, b"secret")
    assert len({reader[value] for value in (1263, "1263", 1263.0, " 1263 ", "1263.0")}) == 1
    assert reader["AB"] == reader["ab"] != reader["abc"]
    assert np.isnan([reader[value] for value in (None, "", " NA ")]).all()
    others = KeyReader(CARD.feature, b"other"), KeyReader(Feature("shop", "category"), b"secret")
    assert reader[1263] not in [other[1263] for other in others]
    table = Table({"Card": pl.Series([1263.0, None, 29872499824296.0, 2.0**53 - 1])})
    from_table = InputReader([CARD], b"secret").read_dataset(table)[:, 0]
    np.testing.assert_array_equal(from_table, [reader[1263], np.nan, reader[29872499824296], reader[2**53 - 1]])

import numpy as np
import pytest

from breakeven.history.aggregator import NEGATIVE, POSITIVE, UNKNOWN
from breakeven.history.silence import DecidedRecords, find_lack_of_negatives, find_silence

DAY = 86_400
DELAY = 7 * DAY


def stream(rate, *, silent=(np.inf, np.inf), seed=0, burst=1):
    """Sixty days of records, a tenth declined. Of the rest, `rate` are reported, but not on the `silent` days."""
    rng = np.random.default_rng(seed)
    days = np.sort(rng.uniform(0, 60, 30_000))
    is_declined = rng.random(len(days)) < 0.1
    is_reported = (rng.random(len(days) // burst) < rate).repeat(burst) & ~is_declined & (days < 53)
    is_reported &= (days < silent[0]) | (days > silent[1])
    return DecidedRecords(days * DAY, is_declined.astype(int), is_reported, rate / 2 * ~is_declined)


@pytest.mark.parametrize(("rate", "burst"), [(1, 1), (0.2, 1), (0.01, 1), (0.01, 10), (0.0005, 1)])
def test_outcomes_that_keep_coming_seldom_raise_an_alarm(rate, burst):
    alarms = [find_silence(stream(rate, seed=seed, burst=burst), DELAY) for seed in range(40)]
    assert alarms.count(None) >= 39


@pytest.mark.parametrize(("rate", "from_day"), [(1, 50), (1, 0), (0.01, 40), (0.01, 0)])
def test_a_stop_is_found_and_dated(rate, from_day):
    silence = find_silence(stream(rate, silent=(from_day, 60)), DELAY)
    assert silence.seconds / DAY == pytest.approx(53 - from_day, abs=1.5)


def test_outcomes_may_be_a_little_overdue_and_may_resume():
    assert find_silence(stream(1, silent=(52, 60)), DELAY) is None
    assert find_silence(stream(1, silent=(5, 51)), DELAY) is None


def test_declined_records_are_expected_to_have_no_outcome():
    records = stream(1, silent=(40, 60))
    actions = np.where(records.times > 40 * DAY, 1, records.actions)
    assert find_silence(records._replace(actions=actions), DELAY) is None


@pytest.mark.parametrize("wrong_time", [0, 45 * DAY, 4000 * DAY])
def test_a_few_wrong_times_neither_raise_nor_hide_an_alarm(wrong_time):
    for silent, is_stopped in [((60, 60), False), ((40, 60), True)]:
        records = stream(1, silent=silent)
        records.times[::1000] = wrong_time
        assert (find_silence(records, DELAY) is not None) == is_stopped


@pytest.mark.parametrize(
    ("days", "rate", "negatives_take_days", "is_lacking"),
    [(60, 0.01, np.inf, True), (60, 0.01, 8, False), (8, 0.01, 8, False), (60, 0.95, 7, False), (60, 1e-4, 99, False)],
)
def test_negatives_are_lacking_only_when_they_are_overdue(days, rate, negatives_take_days, is_lacking):
    times = np.linspace(0, days, 30_000)
    outcomes = np.where(times < days - negatives_take_days, NEGATIVE, UNKNOWN)
    outcomes[np.random.default_rng(0).random(len(times)) < rate] = POSITIVE
    assert (find_lack_of_negatives(times * DAY, outcomes, DELAY) is not None) == is_lacking

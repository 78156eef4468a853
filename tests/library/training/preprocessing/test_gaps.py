from datetime import datetime

import numpy as np
import pytest
from msgspec.structs import replace

from breakeven.errors import InvalidInput
from breakeven.model.encode import encode_dataset
from breakeven.model.explain import Explainer, typical_values
from breakeven.model.form import Feature, Gap
from breakeven.model.gaps import GapAppender
from breakeven.model.rules.text import rule_text
from breakeven.model.scorer import Scorer
from breakeven.training.preprocessing.gaps import choose_gaps
from tests.support.problems import auc, fit_fast, predict, table_of
from tests.support.shops import visits

DAY = 86_400


def dates(count, clock=None):
    return [Feature(f"date {index}", "datetime", clock=index == clock) for index in range(count)]


@pytest.mark.parametrize("options", [{}, {"time": "visit"}])
def test_the_wait_is_learned_and_holds_in_later_years(options):
    fitted = fit_fast(visits(1500), **options)
    assert fitted.model.extended_features[-1].name == "days from booked to visit"
    later = visits(1500, seed=1)
    later = later.with_columns(later[name].dt.offset_by("1400d") for name in ("visit", "booked"))
    assert auc(predict(fitted, later), later["y"]) > 0.75


@pytest.mark.parametrize("midnight", [0, 3 * 3600])
def test_a_time_on_a_plain_dates_own_day_is_no_days_from_it(midnight):
    rng = np.random.default_rng(0)
    days, waits = rng.integers(-500, 500, 100), rng.integers(3, size=100)
    rows = midnight + np.column_stack([days * DAY, (days - waits) * DAY + rng.integers(DAY, size=100)]) * 1.0
    assert GapAppender(choose_gaps(dates(2), rows), 2)(rows)[:, 2].tolist() == waits.tolist()


def test_two_times_have_a_gap_in_fractions_of_a_day_or_none():
    start = datetime(2026, 3, 1, 23, 30).timestamp()
    rows = np.array([[start, start + DAY / 24], [start, np.nan]])
    np.testing.assert_array_equal(GapAppender([Gap(0, 1)], 2)(rows)[:, 2], [1 / 24, np.nan])


def test_of_many_dates_the_gaps_from_the_clock_come_first():
    rows = np.random.default_rng(0).uniform(0, 100 * DAY, (200, 8))
    gaps = choose_gaps(dates(8, clock=6), rows)
    assert [6 in (gap.start, gap.end) for gap in gaps] == [True] * 7 + [False] * 3


def test_the_stamps_of_one_event_leave_room_for_another_date():
    rng = np.random.default_rng(0)
    stamps = rng.uniform(0, 700 * DAY, (200, 1)) + rng.uniform(0, 60, (200, 6))
    rows = np.column_stack([stamps, stamps[:, 0] + rng.uniform(0, 20 * DAY, 200)])
    gaps = choose_gaps(dates(7), rows)
    assert [gap.end == 6 for gap in gaps] == [False] * 9 + [True]


def test_a_few_placeholder_dates_do_not_make_a_gap_pass_for_a_clock():
    rng = np.random.default_rng(0)
    visit = rng.uniform(19_000 * DAY, 19_700 * DAY, 200)
    booked = visit - rng.uniform(0, 20 * DAY, 200)
    booked[:4] = -25_567 * DAY  # 1900-01-01
    assert len(choose_gaps(dates(2, clock=0), np.column_stack([booked, visit]))) == 1


def test_a_gap_that_is_constant_or_only_a_clock_is_left_out():
    rng = np.random.default_rng(0)
    time = rng.uniform(0, 100 * DAY, 200).round()
    assert choose_gaps(dates(2), np.column_stack([time, time + DAY])) == ()
    assert choose_gaps(dates(2, clock=0), np.column_stack([time, rng.uniform(0, DAY, 200)])) == ()


def test_a_rule_and_a_reason_name_the_gap():
    frame = visits(1500)
    model = fit_fast(frame, strategy="brute", validation="random").model
    assert "days from booked to visit > " in rule_text(model.rules[0], model.extended_features)

    rows = encode_dataset(table_of(frame), model.features)
    explainer = Explainer(Scorer(model), typical_values(rows, np.ones(len(rows)), model.features))
    long_wait = rows[rows[:, 0] - rows[:, 1] > 12 * DAY][:1]
    reason = next(reason for reason in explainer.reasons(long_wait)[0] if reason.since)
    assert (reason.feature, reason.since, reason.effect > 0) == ("visit", "booked", True)
    assert str(reason).startswith("days from booked to visit +")

    for damage in ({"start": 2}, {"end": -1}, {"typical": ()}):
        with pytest.raises(InvalidInput, match="a gap"):
            Scorer(replace(model, gaps=(replace(model.gaps[0], **damage),)))

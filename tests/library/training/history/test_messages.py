"""The warnings and errors of training with history."""

import polars as pl
import pytest

from breakeven.errors import InvalidInput
from breakeven.model.fitted import HistoryGain
from breakeven.training.history.notices import gain_warnings
from breakeven.training.options import HistoryOptions
from tests.library.training.history import planted
from tests.library.training.history.planted import codes_of, prepare
from tests.support.problems import fit_fast

FRAME = planted.noise()


def refusal(frame, history=True, **settings):
    with pytest.raises(InvalidInput) as raised:
        fit_fast(frame, history=history, **settings)
    return raised.value


@pytest.mark.parametrize(
    ("dropped", "history", "is_suggested"),
    [([], None, True), ([], False, False), (["time"], None, False), (["card", "shop"], None, False)],
)
def test_history_is_suggested_where_entities_return_in_time(dropped, history, is_suggested):
    fitted = fit_fast(FRAME.drop(dropped).head(1500), history=history)
    assert ("history_suggested" in codes_of(fitted.warnings)) == is_suggested
    assert fitted.model.history is None and fitted.history_gain is None


def test_the_suggestion_goes_by_values_and_never_leads_to_a_refusal():
    def is_suggested(frame, **settings):
        return "history_suggested" in codes_of(fit_fast(frame.head(1500), **settings).warnings)

    assert is_suggested(FRAME.drop("shop").rename({"card": "origin"}))
    assert not is_suggested(FRAME.drop("card", "shop").with_columns(region=FRAME["shop"].str.head(2)))
    assert not is_suggested(FRAME, prior=0.002)


def test_a_gain_that_the_model_does_not_show_is_warned_of():
    [warning] = gain_warnings(HistoryGain(0.30, 0.33, -0.03, (-0.07, -0.01)))
    assert warning.code == "history_adds_nothing" and "30.0% with history, and 33.0% without" in warning.cause
    assert not gain_warnings(HistoryGain(0.33, 0.30, 0.03, (-0.01, 0.07)))


def test_a_delay_longer_than_the_file_is_warned_of():
    assert "history_without_outcomes" in codes_of(prepare(FRAME, outcome_delay_days=100).prepared.warnings)


def test_a_time_of_day_in_a_column_of_its_own_is_pointed_out():
    frame = FRAME.with_columns(pl.col("time").dt.date(), clock=pl.col("time").dt.strftime("%H:%M:%S"))
    assert "history_lacks_time_of_day" in codes_of(prepare(frame).prepared.warnings)
    assert "history_lacks_time_of_day" not in codes_of(prepare(frame.drop("clock")).prepared.warnings)


def test_with_no_delay_outcomes_are_not_used_and_the_version_says_so():
    past = prepare(planted.bad_shops())
    assert "history_without_outcomes" in codes_of(past.prepared.warnings)
    assert past.history.outcome_delay is None
    assert not {"known", "positives", "positive_rate"} & {feature.statistic for feature in past.history.features}


def test_a_table_with_no_time_is_refused():
    error = refusal(FRAME.drop("time"))
    assert (error.code, error.parts["for"]) == ("time_required", "history")


def test_dates_as_numbers_are_refused():
    error = refusal(FRAME.with_columns(pl.col("time").dt.strftime("%Y%m%d").cast(pl.Int64)), time="time")
    assert (error.code, error.parts["column"]) == ("time_is_not_dates", "time")


def test_months_as_numbers_are_told_to_be_written_out():
    months = FRAME.with_columns(time=202401 + pl.int_range(pl.len()) * 12 // pl.len())
    assert "2024-01" in refusal(months, time="time").remedy


@pytest.mark.parametrize("time", ["step", None])
def test_plain_steps_take_no_delay(time):
    frame = FRAME.with_columns(step=pl.col("time").dt.ordinal_day()).drop("time")
    assert refusal(frame, time=time, outcome_delay_days=2).code == "time_has_no_dates"


def test_a_table_with_no_entities_is_refused():
    assert refusal(FRAME.drop("card", "shop")).code == "keys_required"


@pytest.mark.parametrize(("option", "value"), [("prior", 0.01), ("weight", "stands_for")])
def test_a_thinned_file_is_refused(option, value):
    error = refusal(FRAME.with_columns(stands_for=10 - 9 * pl.col("y")), **{option: value})
    assert (error.code, error.parts["option"]) == ("history_needs_every_record", option)


def test_a_prior_near_the_files_own_rate_is_no_sign_of_thinning():
    assert prepare(FRAME, prior=0.9 * FRAME["y"].mean()).history.features


@pytest.mark.parametrize(
    ("settings", "pointer"),
    [
        ({"history": HistoryOptions(keys=(("card",), ("y",)))}, "/history/keys/1"),
        ({"history": HistoryOptions(keys=(("time",),))}, "/history/keys/0"),
        ({"history": HistoryOptions(keys=(("card", "shop"), ("shop", "card")))}, "/history/keys/1"),
        ({"history": HistoryOptions(keys=(("card", "shop", "amount", "score"),))}, "/history/keys/0"),
        ({"history": HistoryOptions(keys=(("card",),) * 9)}, "/history/keys"),
        ({"history": HistoryOptions(amounts=("shop",))}, "/history/amounts/0"),
        ({"history": HistoryOptions(amounts=("amount", "amount"))}, "/history/amounts/1"),
        ({"history": HistoryOptions(amounts=("amount",) * 9)}, "/history/amounts"),
        ({"validation": "random"}, "/validation"),
        ({"score_column": "score"}, "/score_column"),
    ],
)
def test_a_wrong_setting_is_refused_at_its_place(settings, pointer):
    error = refusal(FRAME, **settings)
    assert (error.code, error.faults[0].pointer) == ("invalid_history", pointer)

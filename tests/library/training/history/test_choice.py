"""What is planted in a stream is found, and nothing else is."""

import numpy as np
import polars as pl
import pytest

from breakeven.errors import InvalidInput
from breakeven.history.columns import with_history_columns
from breakeven.history.inputs import InputReader
from breakeven.model.encode import encode_dataset
from breakeven.model.scorer import Scorer
from breakeven.training.history.outcomes import with_training_history
from breakeven.training.options import HistoryOptions
from tests.library.training.history import planted
from tests.library.training.history.planted import DAY, amounts_of, codes_of, keys_of, prepare
from tests.support.problems import fit_fast, table_of


def pays(past):
    return "history_adds_nothing" not in codes_of(past.prepared.warnings)


def features_of(past):
    return pl.DataFrame({name: past.table.columns[name] for name in past.history.feature_names})


@pytest.mark.parametrize("gap_seconds", [2, 300, 4 * 3600])
def test_bursts_are_found_on_their_key_and_at_their_own_time_scale(gap_seconds):
    history = prepare(planted.bursts(gap_seconds)).history
    assert keys_of(history) == [("card",)]
    assert gap_seconds / 10 <= history.half_lives[0] <= 50 * gap_seconds


def test_the_amount_that_is_unusual_for_its_card_is_found():
    history = prepare(planted.unusual_amounts()).history
    assert (keys_of(history), amounts_of(history)) == ([("card",)], ["amount"])
    assert any(name.startswith("amount over its mean with this card") for name in history.feature_names)


@pytest.mark.parametrize("other", [pl.col("shop"), pl.col("shop").str.slice(1).cast(pl.Int64).alias("to")])
def test_what_only_a_pair_shows_is_found(other):
    frame = planted.new_shops().select(pl.exclude("shop"), other)
    assert [set(key) for key in keys_of(prepare(frame).history)] == [{"card", frame.columns[-1]}]


def test_a_key_may_look_like_a_quantity():
    frame = planted.bursts(300).with_columns(q=pl.col("card").str.slice(1).cast(pl.Int64)).drop("card")
    assert keys_of(prepare(frame).history) == [("q",)]


def test_a_column_that_nearly_always_has_one_value_is_no_key():
    frame = planted.noise().drop("card", "shop").with_columns(faults=(pl.col("score") * 2 - 3).clip(0).cast(pl.Int64))
    with pytest.raises(InvalidInput, match="none was found"):
        prepare(frame)


def test_an_id_gives_way_to_its_past_outcomes_unless_it_is_listed():
    rng = np.random.default_rng(0)
    shops = rng.integers(200, size=planted.ROWS)
    logits = rng.normal(-2.5, 1.5, 200)[shops]
    frame = planted.orders(rng, rng.uniform(0, 60 * DAY, planted.ROWS), logits, shop_id=shops).drop("shop")
    for features, is_feature in ((None, False), (("shop_id", "score"), True)):
        past = prepare(frame, outcome_delay_days=1, features=features)
        assert keys_of(past.history) == [("shop_id",)]
        assert any(each.name == "shop_id" for each in past.prepared.sample.features) == is_feature


def test_a_time_and_a_key_are_enough():
    fitted = fit_fast(planted.bursts(300).select("time", "card", "y"), history=True)
    assert fitted.history_gain.savings > 0.5


def test_past_outcomes_are_used_and_their_gain_is_shown():
    fitted = fit_fast(planted.bad_shops(), history=True, outcome_delay_days=1)
    history, gain = fitted.model.history, fitted.history_gain
    assert (keys_of(history), history.outcome_delay) == ([("shop",)], DAY)
    assert {"positives", "positive_rate"} & {feature.statistic for feature in history.features}
    assert gain.savings_added == pytest.approx(gain.savings - gain.savings_without_history)
    assert 0.1 < gain.savings_added_interval[0] < gain.savings_added < gain.savings_added_interval[1]
    assert not any(code.startswith("history") for code in codes_of(fitted.warnings))


@pytest.mark.parametrize("seed", range(6))
def test_nothing_is_found_in_noise(seed):
    past = prepare(planted.noise(seed), outcome_delay_days=1)
    assert not pays(past)
    assert [feature.statistic for feature in past.history.features] == ["count"]


def test_noise_shows_no_gain():
    fitted = fit_fast(planted.noise(), history=True, outcome_delay_days=1)
    assert "history_adds_nothing" in codes_of(fitted.warnings)
    assert fitted.history_gain.savings_added < 0.02
    assert fitted.history_gain.savings_added_interval[0] <= 0


def test_a_file_that_is_sorted_by_its_label_gives_the_same_features():
    frame = planted.bad_shops().with_columns(pl.col("time").dt.truncate("1d"))
    order = np.argsort(-frame["y"].to_numpy(), kind="stable")
    stated = {"time": "time", "outcome_delay_days": 0}
    in_time, by_label = prepare(frame, **stated), prepare(frame[order], **stated)
    assert by_label.history == in_time.history
    np.testing.assert_allclose(features_of(by_label), features_of(in_time)[order], atol=1e-9)


@pytest.mark.parametrize(
    ("seconds_apart", "delay_days", "is_known"),
    [(0, 0, False), (60, 0, True), (60, 0.01, False), (3600, 0.01, True), (3600, 1, False)],
)
def test_an_outcome_tells_nothing_at_its_own_time_or_within_its_delay(seconds_apart, delay_days, is_known):
    past = prepare(planted.baskets(seconds_apart), outcome_delay_days=delay_days)
    assert pays(past) == is_known


def test_no_feature_changes_with_later_rows_or_with_outcomes_that_are_not_due():
    frame = planted.bad_shops()
    past = prepare(frame, HistoryOptions(amounts=("amount",)), outcome_delay_days=3)
    now = frame["time"][3000]
    is_not_due = pl.col("time") + pl.duration(days=3) > now
    changed = frame.with_columns(
        y=pl.when(is_not_due).then(1 - pl.col("y")).otherwise("y"),
        amount=pl.when(pl.col("time") > now).then(0).otherwise("amount"),
    )
    table = with_training_history(table_of(changed), past.history, "y", ("0", "1"), past.prepared.sample.validation)
    features = np.column_stack([table.columns[name] for name in past.history.feature_names])
    np.testing.assert_array_equal(features[:3001], features_of(past)[:3001])
    assert not np.allclose(features, features_of(past))


def test_unlabelled_rows_count_as_records():
    frame = planted.bursts(300)
    partly_labelled = frame.with_columns(y=pl.when(pl.int_range(pl.len()) % 3 > 0).then("y"))
    past = prepare(partly_labelled)
    table = with_training_history(table_of(frame), past.history, "y", ("0", "1"), past.prepared.sample.validation)
    assert pays(past)
    assert all(table.columns[name].equals(past.table.columns[name]) for name in past.history.feature_names)


def test_the_choice_does_not_depend_on_the_seed():
    frame = planted.bad_shops()
    first, second = (prepare(frame, outcome_delay_days=1, seed=seed).history for seed in (0, 1))
    assert first == second


@pytest.mark.parametrize("unit", ["s", "ms"])
def test_a_time_since_1970_gives_what_dates_give(unit):
    frame = planted.bursts(300).with_columns(pl.col("time").dt.truncate("1s"))
    numbers = frame.with_columns(pl.col("time").dt.epoch(unit))
    of_dates, of_numbers = (prepare(each, features=("card", "score")) for each in (frame, numbers))
    assert of_numbers.history.feature_names == of_dates.history.feature_names
    np.testing.assert_allclose(features_of(of_numbers), features_of(of_dates), atol=1e-6)


def test_plain_steps_serve_as_the_time():
    frame = planted.bad_shops().with_columns(cycle=pl.col("time").dt.ordinal_day()).drop("time")
    past = prepare(frame, time="cycle", outcome_delay_days=0)
    assert pays(past) and keys_of(past.history) == [("shop",)]
    assert all("step" in name and "day" not in name for name in past.history.feature_names)


def test_what_is_stated_is_kept_even_if_it_tells_nothing():
    stated = HistoryOptions(keys=(("shop",), ("card",), ("card", "shop")), amounts=("weight",))
    history = prepare(planted.bursts(300), stated).history
    assert (keys_of(history), amounts_of(history)) == (list(stated.keys), ["weight"])


def test_nothing_is_added_to_what_is_stated():
    frame = planted.unusual_amounts()
    assert keys_of(prepare(frame, HistoryOptions(keys=(("shop",),))).history) == [("shop",)]
    assert amounts_of(prepare(frame, HistoryOptions(amounts=())).history) == []


def test_an_ignored_column_is_never_chosen():
    history = prepare(planted.bursts(300), ignore=("card",)).history
    assert "card" not in {each.feature.name for each in history.inputs}


def test_one_time_from_1970_does_not_stretch_the_half_lives():
    frame = planted.bursts(2)
    wrong = frame.head(1).with_columns(pl.col("time") - pl.duration(days=54 * 365), card=pl.lit("another"))
    with_wrong = prepare(pl.concat([wrong, frame]), time="time").history
    assert with_wrong.half_lives[0] <= 100 and with_wrong.half_lives[-1] < DAY


def test_a_column_that_only_positives_have_is_no_key_and_is_called_a_leak_if_stated():
    frame = planted.noise().with_columns(case_id=pl.when(y=1).then(pl.format("k{}", pl.int_range(pl.len()) // 40)))
    assert "case_id" not in {each.feature.name for each in prepare(frame).history.inputs}
    fitted = fit_fast(frame, history=HistoryOptions(keys=(("case_id",),)), features=("score",))
    assert (fitted.warnings[0].code, fitted.warnings[0].parts["column"]) == ("possible_leak", "case_id")


def test_a_column_with_bursts_stays_a_feature_unless_history_reads_it():
    past = prepare(planted.bad_shops(), outcome_delay_days=25)
    read = {each.feature.name for each in past.history.inputs}
    assert "shop" in read | {each.name for each in past.prepared.sample.features}


def test_the_log_of_one_machine_has_a_key():
    frame = planted.noise().drop("card", "shop").with_columns(machine=pl.lit("m1"))
    assert keys_of(prepare(frame).history) == [("machine",)]


def test_a_key_of_numbers_is_read_as_numbers():
    frame = planted.bursts(300).with_columns(ref=pl.col("card").str.slice(1).cast(pl.Int64) / 10)
    [[key]] = prepare(frame, HistoryOptions(keys=(("ref",),))).history.keys
    [reader] = InputReader([key]).readers
    assert reader["3.10"] == reader[3.1] != reader["3.11"]
    assert reader["07"] == reader[7.0] == reader["7e0"] != reader["seven"]


def test_a_monotone_amount_is_monotone_through_its_history_too():
    frame = planted.unusual_amounts().with_columns(pl.when(y=1).then(pl.col("amount") / 9).otherwise("amount"))
    model = fit_fast(frame, history=True, monotone={"amount": 1}).model
    records = pl.concat([frame.tail(1)] * 40).with_columns(amount=np.geomspace(1, 2000, 40))
    table = with_history_columns(table_of(pl.concat([frame, records])), model.history, np.full(len(frame) + 40, -1))
    log_odds = Scorer(model).logits(encode_dataset(table, model.features))[-40:, 1]
    assert any("over its mean" in name for name in model.history.feature_names)
    assert (np.diff(log_odds) >= 0).all()


def test_a_monotone_column_is_no_key():
    frame = planted.bursts(300).with_columns(q=pl.col("card").str.slice(1).cast(pl.Int64)).drop("card")
    assert "q" not in {each.feature.name for each in prepare(frame, monotone={"Q": 1}).history.inputs}
    with pytest.raises(InvalidInput, match="is monotone"):
        prepare(frame, HistoryOptions(keys=(("q",),)), monotone={"q": 1})


def test_a_place_that_is_left_out_of_the_features_is_no_key_and_a_card_is_named():
    past = prepare(planted.bad_shops().rename({"shop": "postcode"}), features=("score",), outcome_delay_days=1)
    assert keys_of(past.history) == [("card",)]
    assert "history_key_not_listed" in codes_of(past.prepared.warnings)

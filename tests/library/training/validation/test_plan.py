"""Which time and entities are found, and which rows are too young. Nothing is fitted here but the trial model."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from breakeven.errors import InvalidInput
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions, read_instant
from breakeven.training.validation.late_labels import estimate_delay_days
from breakeven.training.validation.prepare import prepare_sample
from tests.support.problems import table_of
from tests.support.streams import (
    DAYS,
    END,
    days_of,
    entity_rows,
    shuffled,
    stream,
    with_late_labels,
    with_stolen_cards,
)

WHEN = pl.col("when")
RNG = np.random.default_rng(0)


def prepare(frame, **settings):
    table = table_of(frame)
    options = TrainingOptions(target="y", **settings).resolve_columns(table.columns)
    return prepare_sample(table, read_labels(table, options), options)


def chosen(frame, **settings):
    validation = prepare(frame, **settings).sample.validation
    return validation.scheme, validation.time, validation.group


def random_dates(rows, first_year, years):
    days = np.random.default_rng(first_year).integers(0, 365 * years, rows)
    return pl.Series(np.datetime64(f"{first_year}-01-01") + days)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("c", WHEN),
        ("c", WHEN.dt.date()),
        ("c", WHEN.dt.epoch("s")),
        ("c", WHEN.dt.epoch("ms")),
        ("c", WHEN.dt.strftime("%Y%m%d").cast(int)),
        ("TransactionDT", WHEN.dt.epoch("s") - WHEN.dt.epoch("s").min()),
        ("day", WHEN.dt.ordinal_day()),
    ],
)
def test_the_time_is_found_however_it_is_written_and_its_value_is_never_read(name, column):
    sample = prepare(stream().select(column.alias(name), "x", "y")).sample
    assert (sample.validation.scheme, sample.validation.time) == ("time", name)
    assert all(feature.clock for feature in sample.features if feature.name == name)


def test_a_shuffled_stream_is_ordered_by_its_event_and_not_by_a_customers_dates():
    frame = shuffled(stream()).with_columns(born=random_dates(3000, 1950, 50), signup_date=random_dates(3000, 2015, 8))
    sample = prepare(frame).sample
    assert sample.validation.time == "when"
    assert [feature.name for feature in sample.features if feature.clock] == ["when"]


@pytest.mark.parametrize("name", ["date_of_birth", "customer_since", "d"])
def test_a_date_with_a_smooth_effect_stays_a_plain_feature(name):
    frame = shuffled(stream(effect=lambda days: days / 30 - 1)).select(WHEN.dt.date().alias(name), "x", "y")
    sample = prepare(frame).sample
    assert sample.validation.scheme == "random"
    assert not any(feature.clock for feature in sample.features)


def test_of_two_dates_with_plain_names_the_one_that_would_flatter_is_taken():
    frame = stream(6000)
    turned = pl.when(pl.Series(days_of(frame) > DAYS / 2)).then(-pl.col("x")).otherwise("x")
    frame = shuffled(frame.select("y", a=random_dates(6000, 2020, 1), b=WHEN.dt.date(), x=turned))
    validation = prepare(frame).sample.validation
    assert validation.time == "b" and "trial model" in validation.reason


def test_an_unnamed_date_of_birth_is_no_time_however_abrupt_its_effect():
    frame = stream(effect=lambda days: 2.0 * (days > 50))
    born = pl.Series(np.datetime64("1950-01-01") + (days_of(frame) * 300).astype(np.int64))
    assert chosen(shuffled(frame.select("x", "y", d=born))) == ("random", None, None)


@pytest.mark.parametrize(
    ("name", "column", "order"),
    [
        ("c", WHEN.dt.epoch("s"), shuffled),
        ("day", WHEN.dt.ordinal_day(), shuffled),
        ("payment_id", pl.int_range(pl.len()), shuffled),
        ("Tag", WHEN.dt.ordinal_day(), lambda frame: frame),
    ],
)
def test_a_doubtful_number_is_the_time_only_if_an_entity_has_bursts_along_it(name, column, order):
    frame = order(with_stolen_cards(stream()).select(column.alias(name), "card_id", "x", "y"))
    assert chosen(frame) == ("time", name, "card_id")
    assert chosen(frame.with_columns(pl.col("y").shuffle(0)))[1] is None


def test_a_predictor_that_the_file_is_sorted_by_is_no_time():
    assert chosen(with_stolen_cards(stream()).drop("when").sort("x"))[1] is None


def test_numbers_that_only_look_like_times_are_not():
    frame = stream().select("x", "y", phone=pl.Series(RNG.integers(10**9, 2 * 10**9, 3000)))
    assert chosen(frame.with_columns(days_since_signup=np.arange(3000) // 7, hour=np.arange(3000) % 24))[0] == "random"


def test_a_serial_id_orders_the_rows_only_where_the_order_matters():
    frame = stream().with_row_index("id")
    assert chosen(frame.drop("when")) == ("random", None, None)
    assert chosen(frame.drop("when", "id").sort("x").with_row_index("id")) == ("random", None, None)
    assert chosen(with_stolen_cards(frame).drop("when")) == ("time", "id", "card_id")


def test_what_only_grows_with_time_is_left_out_unless_it_is_named():
    frame = stream()
    batch = (days_of(frame) * 2).astype(np.int64)
    frame = frame.with_columns(batch=batch, lot=pl.Series([f"lot {each}" for each in batch]))
    assert prepare(frame).left_out == {"batch": "moves with time", "lot": "moves with time"}
    assert [feature.name for feature in prepare(frame, features=("x", "batch")).sample.features] == ["x", "batch"]


def test_a_found_time_that_gives_no_folds_is_passed_over_and_a_stated_one_is_refused():
    frame = stream(effect=lambda days: np.where(days < 5, 3.0, -30.0))
    validation = prepare(frame).sample.validation
    assert validation.scheme == "random" and "too few rows" in validation.reason
    with pytest.raises(InvalidInput, match="No point in time"):
        prepare(frame, time="when")


def test_rows_without_the_found_time_are_learned_from_and_never_held_out():
    sample = prepare(stream().with_columns(pl.when(pl.int_range(pl.len()) % 10 > 0).then(WHEN))).sample
    assert sample.validation.scheme == "time"
    assert all(fold.is_training[::10].all() for fold in sample.folds)


@pytest.mark.parametrize(
    ("name", "entities", "described", "scheme", "is_feature"),
    [
        ("applicant", RNG.integers(0, 500, 3000), False, "group", False),
        ("c", RNG.integers(0, 500, 3000), True, "group", False),
        ("c", RNG.permutation(3000) // 6, False, "group", False),
        ("customer_id", RNG.integers(0, 500, 3000), False, "group", True),
        ("manager", RNG.integers(0, 500, 3000), False, "random", True),
        ("c", RNG.zipf(1.3, 3000) % 400, False, "random", True),
    ],
)
def test_without_a_time_new_entities_are_held_out_and_known_ones_are_not(name, entities, described, scheme, is_feature):
    sample = prepare(entity_rows(entities, described=described).rename({"who": name})).sample
    assert (sample.validation.scheme, sample.validation.group) == (scheme, name if scheme == "group" else None)
    assert (name in [feature.name for feature in sample.features]) == is_feature
    if scheme == "group":
        assert not any(set(entities[fold.is_training]) & set(entities[fold.is_held_out]) for fold in sample.folds)


def test_random_is_the_users_word_even_beside_a_time_and_a_group():
    frame = with_stolen_cards(stream())
    assert chosen(frame) == ("time", "when", "card_id")
    assert chosen(frame, validation="random") == ("random", None, None)
    assert chosen(frame, validation="random", time="when", group="card_id") == ("random", None, None)


@pytest.mark.parametrize("validation", ["auto", "random"])
@pytest.mark.parametrize("as_of", ["labels_as_of", "uploaded_at"])
def test_rows_younger_than_the_delay_are_left_out_and_counted(as_of, validation):
    frame = stream()
    prepared = prepare(frame, outcome_delay_days=10, validation=validation, **{as_of: read_instant(END)})
    is_mature = (frame["when"] <= END - timedelta(days=10)).to_numpy()
    assert prepared.sample.labels.rows.tolist() == np.flatnonzero(is_mature).tolist()
    assert prepared.sample.validation.young_rows == prepared.warnings[0].parts["rows"] == (~is_mature).sum()


def test_old_rows_are_all_kept_and_the_delay_lies_before_each_period():
    frame = stream()
    sample = prepare(frame, outcome_delay_days=10).sample
    days = days_of(frame)
    assert len(sample.rows) == 3000
    assert all(10 < days[fold.is_held_out].min() - days[fold.is_training].max() < 10.2 for fold in sample.folds)


def test_without_a_delay_the_gap_is_longer_where_entities_have_bursts():
    frame = with_stolen_cards(stream())
    assert prepare(frame).sample.delay == 15 * 86400
    assert prepare(frame.with_columns(pl.col("card_id").shuffle(0))).sample.delay == 6 * 86400


def test_a_delay_longer_than_the_table_still_leaves_folds():
    sample = prepare(stream(), time="when", outcome_delay_days=365).sample
    assert len(sample.folds) == 5 and "span too little" in sample.validation.reason


def test_recent_negatives_that_were_thinned_less_are_not_taken_for_late_labels():
    frame = stream(20_000).with_columns(
        w=pl.when((pl.col("y") == 0) & (END - timedelta(10) > WHEN)).then(20).otherwise(1)
    )
    thinned = frame.filter(pl.int_range(pl.len()) % pl.col("w") == 0)
    assert prepare(thinned, weight="w").sample.validation.young_rows == 0


def test_late_labels_are_seen_without_being_stated():
    frame = with_late_labels(stream(), 14)
    assert 11 <= prepare(frame).sample.validation.outcome_delay_days <= 22
    assert prepare(frame, outcome_delay_days=14).sample.validation.young_rows == pytest.approx(700, rel=0.1)
    assert prepare(frame, outcome_delay_days=0).sample.validation.young_rows == 0


@pytest.mark.parametrize("effect", [lambda days: 0.0, lambda days: -days / 50, lambda days: -1.0 * (days > 45)])
def test_a_rate_that_really_falls_is_not_taken_for_late_labels(effect):
    assert prepare(stream(6000, effect=effect)).sample.validation.young_rows == 0


def test_a_short_real_fall_is_seldom_taken_for_late_labels():
    rng = np.random.default_rng(0)
    mistakes = 0
    for _ in range(25):
        days = rng.uniform(0, 90, 10_000)
        is_positive = rng.random(len(days)) < np.where(days > 82, 0.015, 0.05)
        mistakes += estimate_delay_days(days * 86400, is_positive, np.ones(len(days))) is not None
    assert mistakes <= 2


@pytest.mark.parametrize(
    ("frame", "settings", "code"),
    [
        (stream().drop("when"), {}, "time_required"),
        (stream().with_row_index("n"), {"time": "n"}, "time_has_no_dates"),
        (stream(), {"labels_as_of": read_instant("2024-01-05")}, "labels_too_young"),
    ],
)
def test_a_delay_that_cannot_be_honoured_is_refused(frame, settings, code):
    with pytest.raises(InvalidInput) as raised:
        prepare(frame, outcome_delay_days=7, **settings)
    assert raised.value.code == code


def bad_days(days):
    return np.random.default_rng(4).normal(0, 0.8, DAYS)[days.astype(np.int64)]


@pytest.mark.parametrize("settings", [{}, {"time": "when"}])
@pytest.mark.parametrize(
    ("pattern", "features"),
    [
        (lambda days: 0.0, ["x"]),
        (lambda days: 1.5 * (days % 7 < 2), ["when", "x"]),
        (lambda days: 1.0 * (days % 1 < 0.25), ["when", "x"]),
    ],
)
def test_among_bad_days_the_time_is_read_only_for_a_weekly_or_daily_pattern(settings, pattern, features):
    frame = stream(8000, effect=lambda days: bad_days(days) + pattern(days))
    assert sorted(feature.name for feature in prepare(frame, **settings).sample.features) == features


def test_a_short_delay_among_bursts_gets_a_longer_gap_and_says_how_long_the_figures_hold():
    def days_that_hold(frame, **settings):
        warnings = prepare(frame, **settings).warnings
        return [warning.parts["days"] for warning in warnings if warning.code == "figures_go_stale"]

    stolen = with_stolen_cards(stream(6000))
    assert days_that_hold(stolen, outcome_delay_days=0) == [11]  # a tenth of 60 days, and a fifth of the last 24
    gaps = [prepare(stolen, outcome_delay_days=days).sample.delay / 86400 for days in (0, 3, 12, 18)]
    assert gaps == [6, 9, 15, 18]
    assert days_that_hold(stolen) == []
    assert days_that_hold(stolen, outcome_delay_days=0, ignore=("card_id",)) == []
    cards_on_bad_days = stream(6000, effect=bad_days).with_columns(stolen["card_id"])
    assert days_that_hold(cards_on_bad_days, outcome_delay_days=0) == []


@pytest.fixture(scope="module")
def accounts():
    """Bursts by an entity whose name says nothing, and whose rows hardly share their labels in the long run."""
    rng = np.random.default_rng(0)
    frame = stream(6000, effect=lambda days: -1.5)
    account = rng.integers(0, 120, len(frame))
    is_stolen = (days_of(frame) - rng.uniform(-40, 100, 120)[account]) // 6 == 0
    is_fraud = is_stolen & (rng.random(len(frame)) < 0.6)
    return frame.with_columns(konto=7 * account, y=pl.Series(np.maximum(frame["y"].to_numpy(), is_fraud)))


def test_bursts_show_both_the_time_and_the_entities_whatever_their_names(accounts):
    days = pl.Series(days_of(accounts))
    timeless = accounts.drop("when")
    for frame in (
        shuffled(timeless.with_columns(zeit=accounts["when"].dt.truncate("1d"))),
        shuffled(timeless.with_columns(zeit=45_000 + days)),  # as a spreadsheet counts
        timeless.with_columns(zeit=(50 * days).floor()).sort("konto", "zeit"),
    ):
        assert chosen(frame) == ("time", "zeit", "konto")
    assert chosen(accounts, time="when") == ("time", "when", "konto")


def test_entities_with_bursts_along_an_order_that_cannot_be_the_time_are_held_out_and_not_read(accounts):
    def causes(frame):
        return [warning.cause for warning in prepare(frame).warnings if warning.code == "time_may_be_missing"]

    timeless = accounts.drop("when")
    split = accounts.with_columns(month=WHEN.dt.month(), day=WHEN.dt.day()).drop("when")
    serial = timeless.with_columns(invoice="INV-" + pl.int_range(pl.len()).cast(pl.String))
    for frame, order in (
        (timeless, "the file's order"),
        (shuffled(split), 'the date in "month", "day"'),
        (shuffled(serial), '"invoice"'),
    ):
        [cause] = causes(frame)
        assert f'each "konto" come in bursts along {order}' in cause
        assert chosen(frame) == ("group", None, "konto")
        assert prepare(frame).left_out["konto"] == "identifier"
    for frame in (shuffled(timeless), timeless.sort("y"), timeless.sort("x"), pl.concat([timeless] * 3).sort("x")):
        assert causes(frame) == []


def test_entities_with_bursts_and_no_time_are_still_read_for_a_lasting_risk(accounts):
    is_risky = (pl.col("konto") % 3 == 0) & pl.Series(np.random.default_rng(1).random(len(accounts)) < 0.1)
    prepared = prepare(accounts.drop("when").with_columns(y=pl.max_horizontal("y", is_risky)))
    assert prepared.sample.validation.group == "konto"
    assert "konto" not in prepared.left_out


def test_copies_and_bad_days_are_not_an_entitys_bursts():
    ages = pl.Series(np.random.default_rng(0).integers(18, 90, 6000))
    copied = pl.concat([stream(6000).with_columns(age=ages)] * 3).sort("when")
    for frame in (copied, stream(6000, effect=bad_days).with_columns(age=ages)):
        assert chosen(frame) == ("time", "when", None)


def test_ids_that_are_given_out_by_district_and_school_are_no_time():
    schools = np.arange(6000) // 15
    frame = entity_rows(schools).drop("who").with_columns(pupil_id=np.arange(6000), kreis=schools // 6)
    assert chosen(shuffled(frame))[1] is None


def test_a_file_that_is_sorted_by_user_does_not_have_the_user_for_its_time():
    users = np.arange(9000) // 100
    films = np.random.default_rng(0).integers(0, 40, 9000)
    frame = entity_rows(users).drop("who").with_columns(user_id=users, film_id=films)
    assert chosen(frame)[1] is None

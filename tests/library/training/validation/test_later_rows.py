"""What a model that was validated by time does on the rows that come after its table."""

import numpy as np
import polars as pl
import pytest

from breakeven.training.ensemble.cross_fitting import CrossFitter
from breakeven.training.ensemble.default import DefaultEnsemble
from tests.library.training.validation.test_plan import prepare
from tests.support.problems import auc, fit, fit_fast, predict
from tests.support.streams import DAYS, entity_rows, stream, with_late_labels, with_stolen_cards


def later(**shape):
    return stream(20_000, seed=9, first_day=DAYS + 10, last_day=DAYS + 80, **shape)


def test_later_labels_do_not_reach_a_folds_learners():
    frame = stream(1200)
    changed = frame.with_columns(y=pl.when(pl.int_range(pl.len()) >= 800).then(pl.col("y").reverse()).otherwise("y"))
    samples = [prepare(each).sample for each in (frame, changed)]
    first, second = (CrossFitter(sample, DefaultEnsemble(sample, "fast")).score_fold(0) for sample in samples)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("settings", [{}, {"time": "when", "group": "card_id"}])
def test_bursts_give_no_false_skill_and_no_false_level(settings):
    frame = with_stolen_cards(stream(6000))
    fitted = fit_fast(frame, **settings)
    rows = with_stolen_cards(later())
    chances = predict(fitted, rows)
    assert fitted.metrics["auc"] == pytest.approx(auc(chances, rows["y"]), abs=0.05)
    assert chances.mean() == pytest.approx(frame["y"].mean(), rel=0.12)


def test_a_bad_last_week_is_not_memorised_through_the_date():
    fitted = fit_fast(stream(effect=lambda days: 2.0 * (days > 53)))
    rows = later()[:500]
    weeks_earlier = rows.with_columns(pl.col("when") - pl.duration(weeks=8))
    np.testing.assert_allclose(predict(fitted, rows), predict(fitted, weeks_earlier))


@pytest.mark.parametrize("settings", [{"effort": "fast"}, {"score_column": "x"}])
def test_the_level_is_that_of_the_last_rows_after_a_lasting_change(settings):
    def step(days):
        return 1.2 * (days > 45)

    fitted = fit(stream(8000, effect=step), **settings)
    rows = later(effect=step)
    assert predict(fitted, rows).mean() == pytest.approx(rows["y"].mean(), rel=0.2)
    assert fitted.training_priors[1] == pytest.approx(rows["y"].mean(), rel=0.2)


def test_late_labels_do_not_pull_the_level_down():
    rows = later()
    fitted = fit_fast(with_late_labels(stream(8000), 20))
    assert predict(fitted, rows).mean() == pytest.approx(rows["y"].mean(), rel=0.15)


def test_a_stated_time_gives_its_hour_and_is_then_required():
    def night(days):
        return 2.5 * (days % 1 < 0.25) - 1

    fitted = fit_fast(stream(6000, effect=night), time="when")
    rows = later(effect=night)
    assert auc(predict(fitted, rows), rows["y"]) > auc(rows["x"], rows["y"]) + 0.05
    assert [(feature.name, feature.optional) for feature in fitted.model.features] == [("x", False), ("when", False)]
    assert [feature.name for feature in fit_fast(stream(), time="when").model.features] == ["x"]


def test_new_customers_are_not_scored_as_the_tables_rare_ones_happened_to_be():
    rng = np.random.default_rng(0)
    frame = entity_rows(rng.integers(0, 200, 5000)).rename({"who": "customer_id"})
    rare = frame[:40].with_columns(customer_id="rare" + pl.int_range(40).cast(pl.String), y=pl.lit(1, pl.Int64))
    fitted = fit_fast(pl.concat([frame, rare]))
    assert (fitted.validation.scheme, fitted.model.features[0].name) == ("group", "customer_id")
    new = frame.with_columns(customer_id="new" + pl.col("customer_id"))
    for rows in (frame, new):
        assert predict(fitted, rows).mean() == pytest.approx(frame["y"].mean(), rel=0.2)


def test_a_cut_flags_as_many_later_rows_as_held_out_ones_where_entities_have_few_rows_each():
    rng = np.random.default_rng(0)
    activity = rng.lognormal(0, 1, 20_000)
    patients = rng.choice(len(activity), 20_000, p=activity / activity.sum())
    risks = rng.normal(0.5, 1.2, len(activity))[patients]
    frame = stream(20_000, effect=lambda days: risks).with_columns(patient_id=patients)
    fitted = fit_fast(frame[:10_000], outcome_delay_days=1)
    cut = np.quantile(fitted.evidence.probabilities[:, 1], 0.95)
    assert (predict(fitted, frame[10_000:]) > cut).mean() == pytest.approx(0.05, abs=0.006)

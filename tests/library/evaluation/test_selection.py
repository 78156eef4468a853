"""Which rows are fair to every version, by what each has seen of their entities and periods."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from breakeven.errors import InvalidInput, Notice
from breakeven.evaluation.copies import TrainingRows
from breakeven.evaluation.exposure import Exposure, FoldScheme
from breakeven.evaluation.sample import Sample
from breakeven.evaluation.selection import select_rows
from breakeven.tables.table import Table
from breakeven.training.validation.seen_scores import find_break_warnings

ROWS = np.arange(1000)
TABLE = Table({"day": pl.Series(ROWS.astype(float)), "customer": pl.Series((ROWS // 2 % 400).astype(float))})
BY_TIME = FoldScheme(time="day")
BY_CUSTOMER = FoldScheme(group="customer")


def version(scheme, learned):
    """A version that was trained on these rows of the table, and held out all of them."""
    is_fitted = np.isin(ROWS, ROWS[learned])
    sample = Sample(ROWS, (ROWS % 5 == 0).astype(np.int64), np.ones(1000), np.zeros((1000, 2)))
    training = TABLE.take(ROWS[learned])
    return Exposure(
        name="v", sample=sample, is_fitted=is_fitted, is_cross_fitted=is_fitted, scheme=scheme, training=training
    )


def select(*versions, source="dataset", table=TABLE):
    return select_rows(versions, table, source=source)


@pytest.mark.parametrize("old_scheme", [FoldScheme(), BY_CUSTOMER])
def test_a_retrain_by_group_is_compared_on_customers_that_the_old_version_never_met(old_scheme):
    samples, selection = select(version(BY_CUSTOMER, slice(None)), version(old_scheme, slice(400)))
    assert samples[0].rows.tolist() == samples[1].rows.tolist() == list(range(400, 800))
    assert selection.left_out["seen_group"] == 200


def test_an_entity_is_known_whether_a_file_has_it_as_a_number_or_as_a_code():
    codes = Table({"Customer": pl.Series([f"{row // 2 % 400:04}" for row in ROWS])})
    samples, _ = select(version(BY_CUSTOMER, slice(400)), version(BY_CUSTOMER, slice(200)), table=codes)
    assert samples[0].rows.tolist() == list(range(400, 800))


def test_returning_customers_stay_in_live_traffic_and_under_time():
    by_group = (version(BY_CUSTOMER, slice(400)), version(BY_CUSTOMER, slice(200)))
    assert len(select(*by_group, source="decisions").samples[0].rows) == 600
    assert len(select(version(BY_TIME, slice(400)), by_group[1]).samples[0].rows) == 600


def test_rows_from_within_a_period_that_was_learned_from_are_left_out():
    samples, selection = select(version(BY_TIME, slice(100)), version(FoldScheme(), slice(0, 701, 2)))
    assert samples[0].rows.tolist() == list(range(701, 1000))
    assert selection.left_out == {"other_scheme": 351, "seen_period": 350}


@pytest.mark.parametrize(
    "schemes",
    [
        (FoldScheme(), BY_TIME),
        (FoldScheme(), BY_CUSTOMER),
        (BY_CUSTOMER, BY_TIME),
        (BY_TIME, FoldScheme(time="day", gap_days=7)),
        (BY_TIME, FoldScheme(time="day", group="customer")),
    ],
)
def test_two_schemes_on_one_table_are_refused(schemes):
    with pytest.raises(InvalidInput, match="Upload labelled rows"):
        select(*(version(scheme, slice(None)) for scheme in schemes))
    assert len(select(*[version(schemes[1], slice(None))] * 2).samples[0].rows) == 1000


def test_rows_that_cannot_be_checked_are_refused_unless_the_user_named_them():
    versions = version(FoldScheme(), slice(None)), replace(version(FoldScheme(), slice(0)), training=None)
    assert [warning.code for warning in select(*versions).samples[0].warnings] == ["rows_unchecked"]
    with pytest.raises(InvalidInput, match="cannot be checked"):
        select(*versions, source="held_out")


def test_scores_that_may_be_in_sample_are_still_compared_where_they_do_no_better():
    trained = version(FoldScheme(), slice(None))
    doubt = Notice("rows_may_be_seen", "Its log-odds had to be multiplied by 2.")
    samples, _ = select(replace(trained, is_calibration=True, in_sample_warnings=(doubt,)), trained)
    assert [(len(sample.rows), sample.warnings) for sample in samples] == [(1000, (doubt,)), (1000, ())]


def test_one_version_is_measured_on_its_returning_customers_too_and_says_so():
    [sample], _ = select(version(BY_CUSTOMER, slice(400)))
    assert len(sample.rows) == 1000
    assert [(warning.code, warning.parts["rows"]) for warning in sample.warnings] == [("groups_seen", 200)]


def test_scores_that_rank_earlier_rows_better_are_pointed_out():
    random = np.random.default_rng(0)
    is_positive = random.random(4000) < 0.07
    honest = random.normal(size=4000) + 0.75 * is_positive
    assert find_break_warnings(honest, is_positive, None) == []
    in_sample = honest + 1.4 * is_positive * (np.arange(4000) < 2800)
    [warning] = find_break_warnings(in_sample, is_positive, None)
    assert warning.parts["later_auc"] == pytest.approx(0.7, abs=0.05)
    assert find_break_warnings(in_sample[::-1], is_positive[::-1], -np.arange(4000.0)) == [warning]


@pytest.mark.parametrize("are_copies", [True, False])
def test_ids_show_copies_of_coarse_rows_unless_a_new_file_reuses_them(are_copies):
    random = np.random.default_rng(0)
    shops = random.integers(4, size=(1000, 1)).astype(float)
    labels, new_labels = (random.random((2, 1000)) < 0.1).astype(np.int64)
    ids = Table({"ref": pl.Series(ROWS.astype(float))})
    training = TrainingRows(encoded=shops, keys=Table({}), labels=labels, out_of_fold=None, left_out=ids)
    order = random.permutation(1000)
    sample = Sample(ROWS, labels[order] if are_copies else new_labels, np.ones(1000), np.zeros((1000, 2)))
    copies = training.find_copies(sample, shops[order], Table({}), ids.take(order) if are_copies else ids)
    assert copies.is_fitted.tolist() == [are_copies] * 1000

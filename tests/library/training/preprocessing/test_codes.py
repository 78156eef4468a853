import gzip
from dataclasses import replace as replace_field
from functools import cache

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from breakeven._base.serialisation import pack, unpack
from breakeven.errors import InvalidInput
from breakeven.model.form import CodePosition, CodeSum, Feature, Model
from breakeven.model.kernels import hash_codes
from breakeven.model.scorer import Scorer
from breakeven.model.values import FeatureReader
from breakeven.training.preprocessing.codes import encode_codes
from breakeven.training.preprocessing.inputs import LabelledRows
from breakeven.training.preprocessing.target_encoding import InnerFolds
from tests.support.problems import auc, draw, fit_fast, predict
from tests.support.shops import FIRST_CARD, is_bad, sales


@cache
def fitted_on_sales():
    return fit_fast(sales(4000), validation="random")


def codes_of(model):
    codes = [column for column in model.columns if isinstance(column, CodePosition)]
    return {tuple(model.features[index].name for index in code.features) for code in codes}


def test_a_number_is_read_as_a_code_and_an_amount_is_not():
    fitted = fitted_on_sales()
    assert codes_of(fitted.model) == {("shop",), ("card",)}
    assert fitted.warnings == []
    fresh = sales(4000, seed=1)
    assert auc(predict(fitted, fresh), fresh["y"]) > 0.8


def test_cards_whose_numbers_are_one_float_are_told_apart():
    cards = np.arange(200)
    records = sales(200).with_columns(card=FIRST_CARD + cards, shop=1, age=40, day=pl.col("day").first())
    assert float(FIRST_CARD) == float(FIRST_CARD + 1)
    assert auc(predict(fitted_on_sales(), records), is_bad(cards)) > 0.95


def test_new_codes_score_alike_and_between_good_and_bad_ones():
    cards = FIRST_CARD + np.append(np.arange(200), np.arange(10_000, 10_050))
    records = sales(250).with_columns(card=cards, shop=1, age=40, day=pl.col("day").first())
    known, new = np.split(predict(fitted_on_sales(), records), [200])
    assert np.ptp(new) == 0
    assert np.median(known[~is_bad(np.arange(200))]) < new[0] < np.median(known[is_bad(np.arange(200))])


def test_a_new_code_scores_near_the_prior_where_negatives_were_thinned():
    rng = np.random.default_rng(0)
    shops = rng.integers(500, size=30_000)
    y = draw(rng, -3.5 + 1.3 * rng.normal(size=500)[shops])
    frame = pl.DataFrame({"shop": [f"s{shop}" for shop in shops], "y": y}).filter((y == 1) | (rng.random(len(y)) < 0.1))
    [new] = predict(fit_fast(frame, validation="random"), pl.DataFrame({"shop": ["new"]}))
    assert new == pytest.approx(frame["y"].mean(), rel=0.3)


@pytest.mark.parametrize(("spelling", "values"), [(str, 12), (int, 12), (int, 36)])
def test_a_pair_is_found_where_neither_part_tells_anything(spelling, values):
    rng = np.random.default_rng(0)
    a, b, other = rng.integers(values, size=(3, 12_000))
    effects = 2.5 * rng.permuted(np.tile([-1, 1], 6))
    y = draw(rng, -2 + effects[(a + 5 * b) % 12])
    frame = pl.DataFrame({"a": a, "b": b, "other": other}).cast(spelling).with_columns(y=y)
    fitted = fit_fast(frame.with_columns(x=rng.normal(size=12_000)), validation="random")
    assert ("a", "b") in codes_of(fitted.model)
    assert fitted.metrics["auc"] > 0.8


def test_rows_with_the_same_codes_and_nothing_else_are_no_copies():
    rng = np.random.default_rng(0)
    shops = rng.integers(1000, size=5000)
    frame = pl.DataFrame({"shop": shops, "y": draw(rng, -4 + 3.5 * is_bad(shops))})
    assert fit_fast(frame, validation="random").metrics["auc"] > 0.75


def test_amounts_that_act_together_are_no_pair_of_codes():
    rng = np.random.default_rng(0)
    rows = rng.integers(48, size=(8000, 2)).astype(np.float64)
    is_positive = draw(rng, -2 + (rows - 24).prod(axis=1) / 150) == 1
    labels = LabelledRows(rows, is_positive, np.ones(8000), np.arange(8000)).fold_labels()
    assert encode_codes((Feature("a", "number"), Feature("b", "number")), rows, labels) == []


def test_codes_that_mean_nothing_promise_nothing():
    frame = sales(3000).with_columns(pl.col("y").shuffle(seed=0))
    fitted = fit_fast(frame, validation="random")
    assert codes_of(fitted.model) <= {("card",)}  # which is hashed, and so always offered
    assert abs(fitted.metrics["auc"] - 0.5) < 0.04


def encoded_after_flipping(flipped, **timing):
    """Each input's training values for two codes with clear effects, and how they move when labels are flipped."""
    rng = np.random.default_rng(0)
    codes = rng.integers(150, size=(3000, 2))
    is_positive = draw(rng, -3 + 3.0 * is_bad(codes).sum(axis=1)) == 1
    features = (Feature("a", "number"), Feature("b", "number"))
    labels = LabelledRows(codes * 1.0, is_positive, np.ones(3000), np.arange(3000), **timing).fold_labels()
    changed = is_positive.copy()
    changed[flipped] ^= True
    before, after = (
        np.array([code.cross_fitted for code in encode_codes(features, codes * 1.0, variant)])
        for variant in (labels, replace_field(labels, is_positive=changed))
    )
    assert len(before) >= 3
    return np.flatnonzero((before != after).any(axis=0))


def test_no_row_sees_its_own_label():
    moved = encoded_after_flipping(7)
    assert len(moved) > 0
    assert 7 not in moved


def test_with_a_time_a_row_sees_only_labels_that_were_known():
    moved = encoded_after_flipping(1100, times=np.arange(3000.0), delay=450.0)
    assert moved.min() >= 1100 + 450


@pytest.mark.parametrize("delay", [0.0, 1.0, 2.5, 100.0])
def test_forward_folds_use_no_row_of_the_same_time_or_within_the_delay(delay):
    times = np.random.default_rng(0).integers(25, size=300).astype(np.float64)
    folds = InnerFolds.by_time(times, delay)
    may_use = folds.may_use[folds.fold_of_row][:, folds.source_of_row]
    ages = times[:, None] - times
    assert ((ages > 0) & (ages >= delay))[may_use].all()
    assert may_use.any() == (delay < 25)


def test_a_code_of_one_row_leaves_no_trace_and_one_of_a_few_no_name():
    frame = sales(1500)
    few = [1, 2, 3]
    models = []
    for lone_card in (4111111111111111, 5500005555555559):
        cards = frame["card"].clone().scatter(0, lone_card).scatter(few, 6011000990139424)
        models.append(pack(fit_fast(frame.with_columns(cards), validation="random").model))
    assert models[0] == models[1]
    assert b"6011000990139424" not in gzip.decompress(models[0])


def test_a_list_of_guesses_matches_more_strangers_than_codes():
    model = fitted_on_sales().model
    [code] = [column for column in model.columns if isinstance(column, CodePosition) and column.features == (0,)]
    guesses = np.arange(10**6, 5 * 10**6, dtype=np.float64)[:, None]
    hashes = hash_codes(guesses, np.zeros(1, np.int64)) >> np.uint64(64 - code.bits)
    matches = np.isin(hashes.view(np.int64), code.hashes)
    assert 2 * len(code.hashes) < matches.sum() < len(guesses) / 4096


def test_the_hashes_that_stored_models_depend_on_stay_as_they_are():
    values = np.array([[1.0, 2.0], [2.0, 1.0], [-0.0, np.nan], [0.0, 7.0]])
    expected = [0xDFAAD4447114D515, 0xD6309E55BB312FF8, 0x711FA30D200F8CEB, 0x711FA30D200F8CEB]
    assert hash_codes(values, np.array([0, 3])).tolist() == expected
    reader = FeatureReader(Feature("card", "category", ("known",), hashed=True))
    assert reader["Card 7"] == -61718829736464


@pytest.mark.parametrize(
    "value", [" AB-1 ", "12.0", "12.50", 12, 12.0, -3, 10**30, "ÄB", "\uff41b", "\x1fab", "known", ""]
)
def test_the_quick_reading_of_a_hashed_value_is_the_slow_one(value):
    reader = FeatureReader(Feature("card", "category", ("known",), hashed=True))
    assert reader[value] == reader.read(value)


def test_a_padded_code_scores_the_same_without_its_zeros():
    rng = np.random.default_rng(0)
    numbers = rng.integers(600, size=3000)
    frame = pl.DataFrame({"postcode": [f"{number:05d}" for number in numbers]})
    fitted = fit_fast(frame.with_columns(y=draw(rng, -3 + 3.0 * is_bad(numbers))), validation="random")
    assert 100 < len(fitted.model.features[0].categories) < 500  # the others are known only by their hashes
    expected = predict(fitted, frame)
    for dtype in (pl.Int64, pl.Float64):
        assert np.array_equal(predict(fitted, frame.cast(dtype)), expected)
    reader = FeatureReader(fitted.model.features[0])
    for number in range(600):
        assert reader[number] == reader[float(number)] == reader[str(number)] == reader[f"{number:05d}"]


@pytest.mark.parametrize("categories", [("007", "12"), ("123", "456")])
def test_zeros_count_where_codes_are_not_padded_to_one_length(categories):
    reader = FeatureReader(Feature("shop", "category", categories, hashed=True))
    assert len({reader["7"], reader["07"], reader["007"]}) == 3


def test_one_row_scores_as_it_does_in_a_block():
    scorer = Scorer(unpack(pack(fitted_on_sales().model), Model))
    rows = np.random.default_rng(0).integers(-2, 200, size=(300, 4)).astype(np.float64)
    assert np.array_equal(scorer.logits(rows), np.vstack([scorer.logits(row[None]) for row in rows]))


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        (CodePosition, lambda code: {"features": (99,)}),
        (CodePosition, lambda code: {"features": ()}),
        (CodePosition, lambda code: {"bits": 64}),
        (CodePosition, lambda code: {"hashes": code.hashes[::-1]}),
        (CodePosition, lambda code: {"hashes": code.hashes[1:]}),
        (CodePosition, lambda code: {"hashes": np.arange(len(code.hashes))}),
        (CodeSum, lambda code_sum: {"columns": code_sum.columns + 1}),
        (CodeSum, lambda code_sum: {"columns": code_sum.columns - 99}),
        (CodeSum, lambda code_sum: {"tables": code_sum.tables * np.nan}),
    ],
)
def test_a_damaged_code_is_refused(kind, damage):
    model = fitted_on_sales().model
    columns = [replace(column, **damage(column)) if isinstance(column, kind) else column for column in model.columns]
    with pytest.raises(InvalidInput, match="damaged"):
        Scorer(replace(model, columns=tuple(columns)))


def test_a_rule_learner_says_that_it_cannot_use_codes():
    fitted = fit_fast(sales(1000), strategy="ripper", validation="random")
    [warning] = [notice for notice in fitted.warnings if notice.code == "strategy_cannot_use"]
    assert warning.parts["columns"] == ["shop", "card"]

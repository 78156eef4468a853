"""What a model's file leaves open is worked out from the rows, or asked for, and never guessed."""

import json

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xgboost

from breakeven.errors import InvalidInput
from breakeven.tables.table import Table
from tests.support.foreign_models import import_file, log_odds_of, saved_by_classifier, table_of

ROWS = 600


@pytest.fixture
def random():
    return np.random.default_rng(0)


def labels_for(random, *effects):
    return (random.logistic(size=ROWS) < sum(np.asarray(effect, float) for effect in effects) - 1).astype(int)


def fit_lightgbm(rows, labels, categorical="auto", **settings):
    """The model's file, and its margins for the rows."""
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "num_leaves": 6} | settings
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, labels, categorical_feature=categorical), 8)
    return booster.model_to_string().encode(), booster.predict(rows, raw_score=True, num_threads=1)


def fit_xgboost(rows, labels, **settings):
    """The model's file, and its margins for the rows."""
    model = xgboost.XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1, enable_categorical=True, **settings)
    return saved_by_classifier(model.fit(rows, labels)), model.predict(rows, output_margin=True)


def assert_scores(expected, file, table, **options):
    imported = import_file(file, table, **options)
    assert log_odds_of(imported)[:, 1] == pytest.approx(expected, abs=1e-5)
    return imported


def refusal(code, file, table, **options):
    with pytest.raises(InvalidInput) as caught:
        import_file(file, table, **options)
    assert caught.value.code == code
    return caught.value


@pytest.mark.parametrize("terms", [[12, 36, 60], [1, 2, 3], [2, 1, 0], ["short", "middle", "long"]], ids=str)
def test_an_ordered_category_is_told_from_the_bools_and_counts_beside_it(random, terms):
    codes = random.integers(3, size=ROWS)
    frame = pd.DataFrame(
        {
            "insured": random.random(ROWS) < 0.5,
            "claims": random.integers(4, size=ROWS),
            "term": pd.Categorical.from_codes(codes, terms, ordered=True),
            "owner": random.random(ROWS) < 0.5,
        }
    )
    file, margins = fit_lightgbm(frame, labels_for(random, codes, frame.insured, -frame.claims))
    assert_scores(margins, file, table_of(frame))


def test_categories_that_fit_two_columns_are_asked_for(random):
    frame = pd.DataFrame({"claims": random.integers(3, size=ROWS), "grade": random.integers(3, size=ROWS)})
    labels = labels_for(random, frame.claims, -frame.grade)
    frame["grade"] = pd.Categorical(frame.grade, [2, 0, 1], ordered=True)
    file, margins = fit_lightgbm(frame, labels)
    table = table_of(frame)
    assert refusal("category_columns_required", file, table).parts["columns"] == ["claims", "grade"]
    refusal("category_columns_required", file, table, category_columns=("claims", "grade"))
    assert_scores(margins, file, table, category_columns=("Grade",))


def test_lightgbm_takes_codes_beside_a_category(random):
    frame = pd.DataFrame(
        {"shop": random.integers(-1, 5, ROWS), "city": pd.Categorical(random.choice(["Bern", "Oslo"], ROWS))}
    )
    file, margins = fit_lightgbm(frame, labels_for(random, frame.shop % 2, frame.city == "Oslo"), ["shop", "city"])
    assert_scores(margins, file, table_of(frame))
    assert_scores(margins, file, table_of(frame.assign(shop=frame.shop.map("{:03}".format))))
    refusal("unmatched_categories", file, table_of(frame.assign(city=frame.city.cat.codes)))
    refusal("codes_required", file, table_of(frame.assign(shop=frame.shop + 100)))


def test_xgboost_sends_a_code_that_the_dataset_lacked_its_own_way(random):
    rows = random.integers(4, size=(ROWS, 1)).astype(float)
    rows[::5] = np.nan
    model = xgboost.XGBClassifier(n_estimators=4, n_jobs=1, enable_categorical=True, feature_types=["c"])
    model.fit(rows, labels_for(random, 2 * np.isnan(rows[:, 0]), 2 * (rows[:, 0] == 1)))
    imported = import_file(saved_by_classifier(model), table_of(pd.DataFrame({"shop": [1, 2]})), missing=(np.nan,))
    live = np.array([[0], [3], [-1], [77], [1.5], [np.nan]])
    ours = log_odds_of(imported._replace(table=Table({"shop": pl.Series(live[:, 0], nan_to_null=True)})))
    assert ours[:, 1] == pytest.approx(model.predict(live, output_margin=True), abs=1e-5)


def test_an_older_xgboost_file_needs_the_codes_of_a_category_of_numbers(random):
    frame = pd.DataFrame({"grade": pd.Categorical(random.integers(1, 5, ROWS))})
    file, margins = fit_xgboost(frame, labels_for(random, frame.grade.cat.codes))
    document = json.loads(file)
    del document["learner"]["gradient_booster"]["model"]["cats"]
    file = json.dumps(document).encode()
    refusal("codes_required", file, table_of(frame))
    codes = frame.assign(grade=frame.grade.cat.codes, theirs=margins)
    assert_scores(margins, file, table_of(codes), missing=(np.nan,))
    later_codes = codes[codes.grade > 0]
    assert_scores(later_codes.theirs, file, table_of(later_codes), predictions="theirs")


@pytest.mark.parametrize("word", ["NA", "?", "nan", ""])
def test_a_category_that_was_read_as_missing_is_asked_about(random, word):
    frame = pd.DataFrame({"region": pd.Categorical(random.choice(["APAC", "EMEA", word], ROWS))})
    file, margins = fit_lightgbm(frame, labels_for(random, 2 * (frame.region == word)))
    as_written = pl.Series(frame.region.tolist())
    assert_scores(margins, file, Table({"region": as_written}))

    as_missing = Table({"region": as_written.replace(word, None)})
    assert refusal("empty_cells_required", file, as_missing).parts["value"] == word
    assert_scores(margins, file, as_missing, empty_cells={"region": word})
    assert import_file(file, as_missing, empty_cells={"region": "missing"}).table.columns["region"].has_nulls()
    refusal("unknown_category", file, as_missing, empty_cells={"region": "LATAM"})


def test_values_that_the_model_has_no_category_for_are_warned_of(random):
    frame = pd.DataFrame({"city": pd.Categorical(random.choice(["Bern", "Oslo"], ROWS))})
    file, _ = fit_lightgbm(frame, labels_for(random, frame.city == "Oslo"))
    (warning,) = import_file(file, table_of(pd.DataFrame({"city": ["Bern", "Rome", "Rome"]}))).warnings
    assert '2 rows have a value of "city"' in warning.detail


@pytest.mark.parametrize("sentinel", [0, -1, -7, -999, 9999, 123456])
def test_a_number_that_xgboost_may_have_taken_as_missing_is_asked_about(random, sentinel):
    late = random.integers(1, 9, ROWS)
    is_unknown = random.random(ROWS) < 0.3
    frame = pd.DataFrame({"late": np.where(is_unknown, sentinel, late)})
    file, margins = fit_xgboost(frame, labels_for(random, np.where(is_unknown, 4, late) / 2), missing=sentinel)
    table = table_of(frame.assign(theirs=margins))
    asked = refusal("missing_required", file, table)
    assert asked.parts["value"] == str(sentinel)
    assert refusal("predictions_differ", file, table, predictions="theirs").remedy == asked.remedy
    assert_scores(margins, file, table, missing=(sentinel,), predictions="theirs")


@pytest.mark.parametrize("fit", [fit_lightgbm, fit_xgboost])
def test_a_number_that_the_upload_took_as_missing_is_asked_about(random, fit):
    frame = pd.DataFrame({"late": random.choice([-999, 0, 1, 2], ROWS)})
    labels = labels_for(random, 2 * (frame.late == -999), frame.late == 2)
    without_number = table_of(frame.assign(other=1), missing=("-999",))
    file, margins = fit(frame, labels)
    refusal("number_read_as_missing", file, without_number)
    assert_scores(margins, file, table_of(frame))

    file, margins = fit(frame.replace(-999, np.nan), labels)
    imported = assert_scores(margins, file, without_number, empty_cells={"late": "missing"})
    assert imported.model.features[0].notation.missing == ("-999",)


def test_a_category_that_the_upload_was_told_is_missing_is_asked_about(random):
    frame = pd.DataFrame({"job": pd.Categorical(random.choice(["clerk", "nurse", "Unknown"], ROWS))})
    file, margins = fit_lightgbm(frame, labels_for(random, 2 * (frame.job == "Unknown")))
    table = table_of(frame.assign(other=1), missing=("unknown",))
    assert refusal("empty_cells_required", file, table).parts["value"] == "Unknown"
    assert_scores(margins, file, table, empty_cells={"job": "Unknown"})


def test_categories_that_are_the_same_number_need_their_text(random):
    frame = pd.DataFrame({"version": pd.Categorical(random.choice(["1.1", "1.10", "1.2"], ROWS))})
    file, margins = fit_lightgbm(frame, labels_for(random, 2 * (frame.version == "1.10")))
    assert refusal("unmatched_categories", file, table_of(frame)).parts["option"] == "types"
    assert_scores(margins, file, table_of(frame, types={"version": "category"}))


def test_percentages_must_be_on_the_scale_of_the_thresholds(random):
    frame = pd.DataFrame({"rate": random.integers(10, 50, ROWS) / 2})
    labels = labels_for(random, frame.rate / 10)
    with_signs = table_of(frame.astype(str) + "%")
    file, margins = fit_lightgbm(frame, labels)
    refusal("percent_differs", file, with_signs)
    assert_scores(margins, file, table_of(frame))
    file, margins = fit_lightgbm(frame / 100, labels)
    assert_scores(margins, file, with_signs)


def test_a_sparse_matrix_has_its_zeros_missing(random):
    rows = np.where(random.random((ROWS, 2)) < 0.5, 0, random.normal(size=(ROWS, 2)))
    file, margins = fit_xgboost(scipy.sparse.csr_matrix(rows), labels_for(random, rows[:, 0], rows[:, 1] == 0))
    table = table_of(pd.DataFrame(rows, columns=["a", "b"]))
    assert "sparse" in refusal("missing_required", file, table).remedy
    assert_scores(margins, file, table, missing=(0,))


def test_nothing_is_asked_where_the_trees_show_that_zero_was_a_number(random):
    for values in (random.integers(2, size=ROWS), random.integers(-3, 4, ROWS), random.integers(5, size=ROWS) * 2.5):
        frame = pd.DataFrame({"x": values})
        file, margins = fit_xgboost(frame, labels_for(random, 2 * (values == 0), values))
        assert_scores(margins, file, table_of(frame))


def test_a_model_that_stopped_early_has_the_trees_of_what_saved_it(random):
    frame = pd.DataFrame({"x": random.normal(size=ROWS)})
    labels = labels_for(random, frame.x)
    model = xgboost.XGBClassifier(early_stopping_rounds=3, n_jobs=1)
    model.fit(frame[:300], labels[:300], eval_set=[(frame[300:], labels[300:])], verbose=False)
    booster = model.get_booster()
    margins = {
        "best": model.predict(frame, output_margin=True),
        "all": booster.predict(xgboost.DMatrix(frame), output_margin=True),
    }
    table = table_of(frame.assign(**margins))
    for file, default, other in [
        (saved_by_classifier(model), "best", "all"),
        (bytes(booster.save_raw("json")), "all", "best"),
    ]:
        (warning,) = assert_scores(margins[default], file, table).warnings
        assert f"?iterations={other}" in warning.detail
        assert not assert_scores(margins[other], file, table, iterations=other).warnings
        assert_scores(margins[other], file, table, predictions=other)
        refusal("predictions_differ", file, table, predictions=other, iterations=default)


@pytest.mark.parametrize("fit", [fit_lightgbm, fit_xgboost])
def test_columns_with_no_names_are_found_by_their_values_or_asked_for(random, fit):
    frame = pd.DataFrame({"amount": random.integers(10, 900, ROWS), "claims": random.integers(5, size=ROWS)})
    file, margins = fit(frame.set_axis([0, 1], axis=1), labels_for(random, frame.amount / 300, -frame.claims / 2))
    assert_scores(margins, file, table_of(frame))
    assert_scores(margins, file, table_of(frame.set_axis(["0", "1"], axis=1)[["1", "0"]], parquet=True))
    assert_scores(margins, file, table_of(frame.assign(score=random.random(ROWS))))
    for unclear in (frame[["claims", "amount"]], frame.assign(price=frame.amount + 1)):
        refusal("features_required", file, table_of(unclear))
        assert_scores(margins, file, table_of(unclear), features=("amount", "claims"))


@pytest.mark.parametrize("fit", [fit_lightgbm, fit_xgboost])
def test_the_labels_show_a_wrong_order_of_columns_that_are_alike(random, fit):
    def draw():
        frame = pd.DataFrame(random.normal(size=(ROWS, 3)), columns=["a", "b", "c"])
        return frame.assign(y=labels_for(random, 2 * frame.a, -frame.b))

    training = draw()
    file, _ = fit(training[["a", "b", "c"]].to_numpy(), training.y)
    frame = draw()
    in_order = log_odds_of(import_file(file, table_of(frame), target="y"))[:, 1]
    swapped = table_of(frame[["c", "b", "a", "y"]])
    assert "a" in refusal("features_required", file, swapped, target="y").parts["columns"]
    assert_scores(in_order, file, swapped, target="y", features=("a", "b", "c"))


def test_the_labels_show_a_sentinel_that_looks_like_any_number(random):
    frame = pd.DataFrame({"answer": random.choice([1, 2, 3, 4, 5, 6], ROWS)})
    labels = labels_for(random, frame.answer.replace(6, 0) - 2)
    file, margins = fit_xgboost(frame, labels, missing=6)
    table = table_of(frame.assign(y=labels))
    assert refusal("missing_required", file, table, target="y").parts["value"] == "6"
    assert_scores(margins, file, table, target="y", missing=(6,))
    file, margins = fit_xgboost(frame, labels)
    assert_scores(margins, file, table, target="y")


def test_a_number_that_is_far_commoner_than_the_others_is_asked_about(random):
    frame = pd.DataFrame({"x": np.where(random.random(ROWS) < 0.2, 2.5, random.normal(2, 1, ROWS))})
    file, _ = fit_xgboost(frame, labels_for(random, frame.x), missing=2.5)
    assert refusal("missing_required", file, table_of(frame)).parts["value"] == "2.5"


def test_a_question_about_another_sentinel_does_not_hide_a_sparse_matrix(random):
    rows = random.choice([-999, 0, 1, 2, 3], (ROWS, 1))
    rows = np.where(rows > 0, rows + random.random((ROWS, 1)), rows)
    file, _ = fit_xgboost(scipy.sparse.csr_matrix(rows), labels_for(random, 2 * (rows[:, 0] == 0), rows[:, 0] > 2))
    asked = refusal("missing_required", file, table_of(pd.DataFrame(rows, columns=["a"])))
    assert asked.parts["value"] == "-999"
    assert "sparse matrix, which is missing=0" in asked.cause


def test_xgboosts_names_outside_ascii_are_completed_from_the_dataset_or_refused(random):
    towns = random.choice(["Köln", "Oslo", "Zürich"], ROWS)
    labels = labels_for(random, towns == "Köln", 2 * (towns == "Zürich"))
    frame = pd.DataFrame({"town": pd.Categorical(towns)})
    for rows in (pl.DataFrame({"town": towns.tolist()}).cast(pl.Enum(["Köln", "Oslo", "Zürich"])), frame):
        file, margins = fit_xgboost(rows, labels)
        assert_scores(margins, file, table_of(frame))
    refusal("unsupported_model", file, table_of(frame[towns != "Zürich"]))

    frame = pd.DataFrame({"town": pd.Categorical(random.choice(["東京", "大阪", "京都"], ROWS))})
    refusal("unsupported_model", fit_xgboost(frame, labels)[0], table_of(frame))


def test_a_time_must_be_uploaded_as_the_number_that_the_model_was_given(random):
    times = pd.Series(pd.to_datetime(random.integers(20_000, 21_000, ROWS), unit="D")).astype("datetime64[ns]")
    frame = pd.DataFrame({"opened": times.astype("int64")})
    file, margins = fit_lightgbm(frame, labels_for(random, times.dt.year % 2))
    refusal("unsupported_model", file, table_of(pd.DataFrame({"opened": times})))
    assert_scores(margins, file, table_of(frame))


def test_an_option_for_the_other_library_is_refused(random):
    frame = pd.DataFrame({"x": random.normal(size=ROWS)})
    file, _ = fit_lightgbm(frame, labels_for(random, frame.x))
    assert refusal("needless_option", file, table_of(frame), missing=(0,)).parts["option"] == "missing"

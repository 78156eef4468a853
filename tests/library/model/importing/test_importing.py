"""Imported models give their own library's margins."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from breakeven.errors import InvalidInput
from tests.support.foreign_models import import_file, log_odds_of, saved_by_classifier, table_of


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "loan amount": np.where(random.random(3000) < 0.1, np.nan, random.normal(size=3000).round(2)),
            "city": pd.Categorical(
                random.choice([f"City {n}" for n in range(40)], 3000), [f"City {n}" for n in range(39, -1, -1)]
            ),
            "age": random.integers(-3, 9, 3000) / 10,
            "branch": pd.Categorical(random.choice([30, 10, 20], 3000)),
            "owner": random.random(3000) < 0.5,
        }
    )
    frame.loc[::17, "city"] = None
    logit = (
        frame["loan amount"].fillna(1)
        + frame.city.cat.codes % 3
        + (frame.branch == 20)
        + frame.owner
        + 3 * frame.age
        - 4
    )
    return frame, (random.random(3000) < 1 / (1 + np.exp(-logit))).astype(int)


def margins(file, frame, **options):
    return log_odds_of(import_file(file, table_of(frame), **options))[:, 1]


def fit_lightgbm(frame, labels, categorical="auto", **settings):
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "min_data_per_group": 5} | settings
    return lightgbm.train(settings, lightgbm.Dataset(frame, labels, categorical_feature=categorical), 25)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"num_leaves": 400, "min_data_in_leaf": 1},
        {"sigmoid": 0.5},
        {"zero_as_missing": True},
        {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5},
    ],
    ids=str,
)
def test_lightgbm_with_pandas_categories(data, settings):
    booster = fit_lightgbm(*data, **settings)
    frame = data[0].copy()
    frame.loc[::7, "age"] = np.nan  # which training never saw
    frame["city"] = frame.city.cat.rename_categories({"City 3": "Elsewhere"})
    theirs = booster.predict(frame)
    ours = margins(booster.model_to_string().encode(), frame[frame.columns[::-1]])
    assert ours == pytest.approx(np.log(theirs / (1 - theirs)), abs=1e-9)


def test_lightgbm_with_codes_and_no_names(data):
    frame = data[0].assign(city=data[0].city.cat.codes.replace(-1, np.nan)).astype(float)
    booster = fit_lightgbm(frame.to_numpy(), data[1], categorical=[1, 3])
    frame["theirs"] = booster.predict(frame.to_numpy())
    file = booster.model_to_string().encode()
    assert 1 / (1 + np.exp(-margins(file, frame, predictions="theirs"))) == pytest.approx(frame.theirs, abs=1e-9)
    with pytest.raises(InvalidInput, match="rows differ"):
        margins(file, frame[["age", "city", "loan amount", "branch", "owner", "theirs"]], predictions="theirs")


@pytest.mark.parametrize(
    "settings", [{}, {"max_cat_to_onehot": 64}, {"early_stopping_rounds": 2, "learning_rate": 1}], ids=str
)
def test_xgboost_with_pandas_categories(data, settings):
    frame, labels = data
    model = xgboost.XGBClassifier(n_estimators=25, enable_categorical=True, n_jobs=1, **settings)
    model.fit(frame[:2000], labels[:2000], eval_set=[(frame[2000:], labels[2000:])], verbose=False)
    # Its splits sit exactly on the float32 of training values.
    ours = margins(saved_by_classifier(model), frame)
    assert ours == pytest.approx(model.predict(frame, output_margin=True), abs=1e-5)


def test_what_cannot_be_imported_says_why(data):
    frame, labels = data
    text = fit_lightgbm(frame, labels).model_to_string()
    for file, says in [
        (pickle.dumps({"a": 1}), "Pickles"),
        (text[: len(text) // 2].encode(), "cut short"),
        (text.replace("left_child=", "left_child=0 ").encode(), "damaged"),
        (text.replace("split_feature=", "split_feature=9").encode(), "damaged"),
        (fit_lightgbm(frame, labels, objective="regression").model_to_string().encode(), "score_column"),
        (fit_lightgbm(frame, labels, linear_tree=True).model_to_string().encode(), "linear_tree"),
    ]:
        with pytest.raises(InvalidInput, match=says):
            margins(file, frame)
    with pytest.raises(InvalidInput, match='"age", which the dataset lacks'):
        margins(text.encode(), frame.drop(columns="age"))

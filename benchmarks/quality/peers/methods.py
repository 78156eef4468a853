"""Each peer as its users would call it: default settings, on one core.

A peer takes a task and returns a function from test rows to `probability`, its own `flags`, or both.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor
from catboost import CatBoostClassifier
from empulse.models import CSBoostClassifier
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from numpy.typing import NDArray
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV, cross_val_predict
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.quality.peers import stack

Predictor = Callable[[pd.DataFrame], dict[str, NDArray[Any]]]


@dataclass(frozen=True)
class Task:
    rows: pd.DataFrame
    labels: NDArray[np.int64]
    costs: NDArray[np.float64]  # (scenarios, 4, rows): FP, FN, TP, TN
    seed: int
    scratch: Path
    # The case's hints.
    codes: list[str]
    text: list[str]
    ids: list[str]
    time: str | None


def _one_hot() -> Any:
    encoder = OneHotEncoder(min_frequency=10, handle_unknown="infrequent_if_exist", sparse_output=False)
    strings = make_column_selector(dtype_exclude="number")
    return make_column_transformer((encoder, strings), remainder="passthrough")


def _imputer() -> Any:
    return SimpleImputer(strategy="median", add_indicator=True)


def _boosting(task: Task) -> Any:
    return HistGradientBoostingClassifier(random_state=task.seed)


def _probabilities(task: Task, *steps: Any) -> Predictor:
    model = make_pipeline(_one_hot(), *steps).fit(task.rows, task.labels)
    return lambda test: {"probability": model.predict_proba(test)[:, 1]}


def _cut_at_half(task: Task, *steps: Any) -> Predictor:
    predict = _probabilities(task, *steps)

    def decide(test: pd.DataFrame) -> dict[str, NDArray[Any]]:
        answer = predict(test)
        return answer | {"flags": np.tile(answer["probability"] > 0.5, (len(task.costs), 1))}

    return decide


def _model_per_scenario(task: Task, fit: Callable[[NDArray[Any], NDArray[Any]], Any], *steps: Any) -> Predictor:
    encoder = make_pipeline(_one_hot(), *steps)
    matrix = encoder.fit_transform(task.rows)
    models = [fit(matrix, costs) for costs in task.costs]
    return lambda test: {"flags": np.array([model.predict(encoder.transform(test)) == 1 for model in models])}


def hgb_at_half(task: Task) -> Predictor:
    return _cut_at_half(task, _boosting(task))


def smote_hgb_at_half(task: Task) -> Predictor:
    return _cut_at_half(task, _imputer(), SMOTE(random_state=task.seed), _boosting(task))


def empulse_csboost(task: Task) -> Predictor:
    def fit(matrix: NDArray[Any], costs: NDArray[Any]) -> Any:
        cells = dict(zip(("fp_cost", "fn_cost", "tp_cost", "tn_cost"), costs, strict=True))
        return CSBoostClassifier().fit(matrix, task.labels, **cells)

    return _model_per_scenario(task, fit, _imputer())


def hgb_tuned_threshold(task: Task) -> Predictor:
    """It has one cut for all rows, so per-record costs enter as their means."""

    def fit(matrix: NDArray[Any], costs: NDArray[Any]) -> Any:
        fp, fn, tp, tn = costs.mean(axis=1)
        cells = np.array([[tn, fp], [fn, tp]])
        scorer = make_scorer(lambda labels, flags: -cells[labels, flags].mean())
        return TunedThresholdClassifierCV(_boosting(task), scoring=scorer).fit(matrix, task.labels)

    return _model_per_scenario(task, fit)


def logistic(task: Task) -> Predictor:
    return _probabilities(task, _imputer(), StandardScaler(), LogisticRegression(max_iter=1000))


def hgb_calibrated(task: Task) -> Predictor:
    return _probabilities(task, CalibratedClassifierCV(_boosting(task)))


def balanced_forest_calibrated(task: Task) -> Predictor:
    forest = BalancedRandomForestClassifier(random_state=task.seed)
    return _probabilities(task, _imputer(), CalibratedClassifierCV(forest))


def regularised_hgb_platt(task: Task) -> Predictor:
    return _probabilities(task, stack.Stack(members=(stack.boosting,), pull=0.0, seed=task.seed))


def plain_stack(task: Task) -> Predictor:
    members = (stack.boosting, stack.forest, stack.splines)
    return _probabilities(task, stack.Stack(members=members, pull=1.5, seed=task.seed))


def catboost(task: Task) -> Predictor:
    strings = list(task.rows.select_dtypes(exclude="number"))
    blanks = dict.fromkeys(strings, "")
    model = CatBoostClassifier(
        cat_features=strings, random_seed=task.seed, thread_count=1, verbose=False, allow_writing_files=False
    )
    model.fit(task.rows.fillna(blanks), task.labels)
    return lambda test: {"probability": model.predict_proba(test.fillna(blanks))[:, 1]}


def hand_built(task: Task) -> Predictor:
    """CatBoost with the codes as categories. A text is its length, and a cross-fitted score of character n-grams."""

    def prepare(rows: pd.DataFrame, text_scores: dict[str, NDArray[Any]]) -> pd.DataFrame:
        lengths = {f"{name} length": rows[name].fillna("").str.len() for name in task.text}
        return rows.drop(columns=task.ids).astype(dict.fromkeys(task.codes, str)).assign(**text_scores, **lengths)

    text_models = {}
    held_out_scores = {}
    for name in task.text:
        vectoriser = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
        n_grams = vectoriser.fit_transform(task.rows[name].fillna(""))
        regression = LogisticRegression(C=10, max_iter=1000)
        folds = StratifiedKFold(shuffle=True, random_state=task.seed)
        held_out_scores[name] = cross_val_predict(
            regression, n_grams, task.labels, cv=folds, method="decision_function"
        )
        text_models[name] = make_pipeline(vectoriser, regression.fit(n_grams, task.labels))
    predict = catboost(replace(task, rows=prepare(task.rows, held_out_scores)))

    def score_texts(rows: pd.DataFrame) -> dict[str, NDArray[Any]]:
        return {name: model.decision_function(rows[name].fillna("")) for name, model in text_models.items()}

    return lambda test: predict(prepare(test, score_texts(test)))


def autogluon(task: Task) -> Predictor:
    bagging = {"num_bag_folds": 5, "ag_args_ensemble": {"fold_fitting_strategy": "sequential_local"}}
    return _autogluon(task, time_limit=30, **bagging)


def autogluon_raw(task: Task) -> Predictor:
    return _autogluon(task, time_limit=120)


def autogluon_on_stream(task: Task) -> Predictor:
    """It gets the hour and the weekday in place of ids and dates, which it would memorise."""

    def prepare(rows: pd.DataFrame) -> pd.DataFrame:
        time = rows[task.time].dt
        return rows.drop(columns=task.ids).select_dtypes(exclude="datetime").assign(hour=time.hour, day=time.weekday)

    predict = _autogluon(replace(task, rows=prepare(task.rows)), time_limit=60)
    return lambda test: predict(prepare(test))


def _autogluon(task: Task, **settings: Any) -> Predictor:
    """Log loss, and its tree and linear models; the networks need torch."""
    predictor = TabularPredictor("label", eval_metric="log_loss", path=str(task.scratch / "ag"), verbosity=0)
    predictor.fit(
        task.rows.assign(label=task.labels),
        hyperparameters={
            "GBM": [{"extra_trees": True, "ag_args": {"name_suffix": "XT"}}, {}],
            **{name: {} for name in ("CAT", "XGB", "RF", "XT", "LR")},
        },
        num_cpus=1,
        **settings,
    )
    return lambda test: {"probability": predictor.predict_proba(test)[1].to_numpy(dtype=np.float64)}

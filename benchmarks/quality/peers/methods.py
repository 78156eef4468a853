"""Each peer as its users would call it: default settings, on one core.

A peer takes a task and returns a function from test rows to `probability`, its own `flags`, or both.
"""

from collections.abc import Callable
from dataclasses import dataclass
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
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.quality.peers import stack

Predictor = Callable[[pd.DataFrame], dict[str, NDArray[Any]]]

AUTOGLUON_SECONDS = 30


@dataclass(frozen=True)
class Task:
    rows: pd.DataFrame
    labels: NDArray[np.int64]
    costs: NDArray[np.float64]  # (scenarios, 4, rows): FP, FN, TP, TN
    seed: int
    scratch: Path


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


def autogluon(task: Task) -> Predictor:
    """Log loss, five bagged folds, and its tree and linear models; the networks need torch."""
    predictor = TabularPredictor("label", eval_metric="log_loss", path=str(task.scratch / "ag"), verbosity=0)
    predictor.fit(
        task.rows.assign(label=task.labels),
        hyperparameters={
            "GBM": [{"extra_trees": True, "ag_args": {"name_suffix": "XT"}}, {}],
            **{name: {} for name in ("CAT", "XGB", "RF", "XT", "LR")},
        },
        time_limit=AUTOGLUON_SECONDS,
        num_bag_folds=5,
        num_cpus=1,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    return lambda test: {"probability": predictor.predict_proba(test)[1].to_numpy(dtype=np.float64)}

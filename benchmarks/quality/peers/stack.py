"""A careful stack of three scikit-learn models: what an expert gets with no other library.

A member returns its held-out logits, and a function that gives the logits of new rows.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, QuantileTransformer, SplineTransformer, StandardScaler

Array = NDArray[Any]
Fitted = tuple[Array, Callable[[Array], Array]]


def _folds(seed: int) -> Any:
    return StratifiedKFold(5, shuffle=True, random_state=seed)


def _summed_log_loss(logits: Array, y: Array) -> float:
    return float((np.logaddexp(0, logits) - y * logits).sum())


def boosting(x: Array, y: Array, seed: int) -> Fitted:
    settings = {"learning_rate": 0.06, "max_depth": 6, "max_leaf_nodes": 24, "min_samples_leaf": 10}
    settings |= {"l2_regularization": 5, "max_features": 0.3, "random_state": seed}
    held_out = np.empty(len(y))
    trees = []
    for train, test in _folds(seed).split(x, y):
        model = HistGradientBoostingClassifier(max_iter=300, n_iter_no_change=15, early_stopping=True, **settings)
        model.fit(x[train], y[train], X_val=x[test], y_val=y[test])
        held_out[test] = model.decision_function(x[test])
        trees.append(model.n_iter_)
    model = HistGradientBoostingClassifier(max_iter=round(np.mean(trees)), early_stopping=False, **settings)
    return held_out, model.fit(x, y).decision_function


def forest(x: Array, y: Array, seed: int) -> Fitted:
    trees = ExtraTreesClassifier(
        100,
        criterion="entropy",
        max_depth=12,
        min_samples_leaf=2,
        max_features=0.5,
        bootstrap=True,
        max_samples=min(len(y), 10_000),
        oob_score=True,
        random_state=seed,
    )
    model = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), trees).fit(x, y)
    margin = 0.02 * y.mean()

    def logits(probabilities: Array) -> Array:
        return np.asarray(logit((probabilities[:, 1] + margin) / (1 + 2 * margin)))

    return logits(trees.oob_decision_function_), lambda rows: logits(model.predict_proba(rows))


def splines(x: Array, y: Array, seed: int) -> Fitted:
    numeric = [j for j, column in enumerate(x.T) if np.unique(column).size > 2]
    clipped = make_pipeline(StandardScaler(), FunctionTransformer(lambda z: np.clip(z, -4, 4)))
    quantiles = QuantileTransformer(n_quantiles=200, random_state=seed)
    curves = make_pipeline(quantiles, SplineTransformer(n_knots=5, degree=2))
    basis = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True),
        make_column_transformer((clipped, numeric), (curves, numeric), remainder="passthrough"),
    )
    design = basis.fit_transform(x)
    best: tuple[float, Any, Array] | None = None
    for strength in (0.01, 0.03, 0.1, 0.3, 1, 3, 10):
        model = LogisticRegression(C=strength, max_iter=300)
        held_out = cross_val_predict(model, design, y, cv=_folds(seed), method="decision_function")
        loss = _summed_log_loss(held_out, y)
        if best is not None and loss > best[0]:
            break
        best = loss, model, held_out
    assert best is not None
    chosen = best[1].fit(design, y)
    return best[2], lambda rows: chosen.decision_function(basis.transform(rows))


class Stack(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Non-negative weights on the members' held-out logits, pulled towards equal shares."""

    def __init__(self, members: tuple[Callable[[Array, Array, int], Fitted], ...], pull: float, seed: int):
        self.members = members
        self.pull = pull
        self.seed = seed

    def fit(self, x: Array, y: Array) -> Self:
        held_out, self.scorers_ = zip(*(fit(x.astype(float), y, self.seed) for fit in self.members), strict=True)
        logits = np.column_stack(held_out)
        equal = np.full(len(held_out), 1 / len(held_out))

        def loss(w: Array) -> float:
            return _summed_log_loss(logits @ w[1:] + w[0], y) + self.pull * float(((w[1:] - equal) ** 2).sum())

        self.weights_ = minimize(loss, [0, *equal], bounds=[(None, None)] + [(0, None)] * len(equal)).x
        return self

    def predict_proba(self, x: Array) -> Array:
        logits = np.column_stack([score(x.astype(float)) for score in self.scorers_])
        probability = expit(logits @ self.weights_[1:] + self.weights_[0])
        return np.column_stack([1 - probability, probability])

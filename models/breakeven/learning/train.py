"""A labelled table -> a calibrated model in its stored form."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from breakeven.arrays import Floats
from breakeven.decision.priors import class_priors, shifted, weights_under
from breakeven.evaluation.metrics import probability_metrics
from breakeven.fitted import Evidence, Fitted, class_shares
from breakeven.scorer.encode import feature_of, rows_of
from breakeven.scorer.form import Layer, Lookup, Model, TreeNodes, Trees, Value
from breakeven.scorer.scorer import Scorer
from breakeven.tables.table import Table
from breakeven.task import Labels, TrainingOptions, labels_of

Progress = Callable[[float, str], None]


def _silent(share: float, stage: str) -> None:
    pass


def train(table: Table, options: TrainingOptions, *, cores: int = 1, progress: Progress = _silent) -> Fitted:
    options = options.named_as_in(table.columns)
    labels = labels_of(table, options)
    features = tuple(feature_of(name, table) for name in options.candidates(table.columns))
    rows = rows_of(table, features)[labels.rows]
    booster = HistGradientBoostingClassifier(learning_rate=0.06, max_depth=6, early_stopping=False)
    scores = np.zeros(len(rows))
    for fold, (fit, held) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(rows, labels.codes)):
        progress(fold / 6, "boosting")
        scores[held] = booster.fit(rows[fit], labels.codes[fit]).decision_function(rows[held])
    booster.fit(rows, labels.codes)
    trees = [
        TreeNodes(
            left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
            right=nodes["right"],
            column=nodes["feature_idx"],
            low=nodes["num_threshold"],
            high=np.full(len(nodes), np.inf),
            missing_right=nodes["missing_go_to_left"] == 0,
            value=nodes["value"],
        )
        for nodes in (each[0].nodes for each in booster._predictors)
    ]
    columns = tuple(
        Lookup(i, np.append(np.arange(len(each.categories)), np.nan)) if each.type == "category" else Value(i)
        for i, each in enumerate(features)
    )
    stack = Layer(np.ones((1, 1)), booster._baseline_prediction.ravel())
    return _calibrated(Model(features, columns, (Trees.from_nodes(trees),), stack), scores, labels, options)


def calibrate(model: Model, table: Table, options: TrainingOptions) -> Fitted:
    """Calibrates a two-class model that was fitted elsewhere, on other rows, and keeps its ranking."""
    options = options.named_as_in(table.columns)
    labels = labels_of(table, options)
    scores = Scorer(model).logits(rows_of(table, model.features)[labels.rows])[:, 1]
    return _calibrated(model, scores, labels, options)


def _calibrated(model: Model, scores: Floats, labels: Labels, options: TrainingOptions) -> Fitted:
    platt = LogisticRegression(C=1e4).fit(scores[:, None], labels.codes)
    probabilities = platt.predict_proba(scores[:, None])
    slope = platt.coef_[0, 0]
    stack = Layer(model.stack.weights * slope, model.stack.bias * slope + platt.intercept_)
    training = class_shares(labels.codes, labels.weights, len(labels.classes))
    priors = training if options.prior is None else class_priors(options.prior, labels.classes, training)
    weights = weights_under(priors, labels.codes, labels.weights)
    return Fitted(
        model=Model(model.features, model.columns, model.members, stack),
        evidence=Evidence(labels.rows, labels.codes, probabilities, labels.weights, np.zeros_like(labels.codes)),
        classes=labels.classes,
        training_priors=tuple(training.tolist()),
        metrics=probability_metrics(shifted(probabilities, training, priors), labels.codes, weights),
        rows=len(labels.rows),
        unlabelled_rows=labels.unlabelled,
    )

"""Matches the classes of a model that was fitted elsewhere, which has only numbered them, with a target's labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.optimize import linear_sum_assignment

from breakeven.errors import InvalidInput, Notice, clip, quote_all
from breakeven.model.form import Layer, Model
from breakeven.model.scorer import Scorer
from breakeven.tables.labels import class_index
from breakeven.training.validation.sample import TrainingSample

_CLASSES_REMEDY = "List the labels in the model's order, as ?classes={}."


class ReorderedModel(NamedTuple):
    """A model whose logits are in the order of a sample's classes, and warnings about that order."""

    model: Model
    warnings: list[Notice]


def with_classes_of(sample: TrainingSample, model: Model, model_classes: Sequence[str]) -> ReorderedModel:
    """Reorders a model's logits. `model_classes` are the labels in the model's order, or empty if it is not stated.

    By default the second of two classes is the positive one, and more are sorted, as scikit-learn numbers them.
    """
    labels = sample.labels.classes
    _check_class_count(len(model.stack.bias) + 1, labels)
    if model_classes:
        order = _stated_order(model_classes, labels)
    elif len(labels) == 2:
        return ReorderedModel(model, [])
    else:
        order = _sorted_order(labels)

    warnings = []
    likeliest_order = _likeliest_order(sample, model) if len(labels) > 2 else order
    if likeliest_order != order:
        taken = [labels[code] for code in order]
        likeliest = [labels[code] for code in likeliest_order]
        cause = f"The model's scores fit the classes {quote_all(likeliest)} better than {quote_all(taken)}."
        remedy = _CLASSES_REMEDY.format(",".join(map(clip, likeliest)))
        parts = {"option": "classes", "classes": [clip(label) for label in likeliest]}
        if not model_classes:
            cause = f"The model's file does not name its classes. {cause}"
            raise InvalidInput("classes_required", cause, remedy=remedy, parts=parts, at="/classes")
        warnings.append(Notice("doubtful_classes", cause, remedy=remedy, parts=parts))

    position_in_model = np.argsort(order)
    weights = np.pad(model.stack.weights, ((0, 0), (1, 0)))[:, position_in_model]
    bias = np.pad(model.stack.bias, (1, 0))[position_in_model]
    stack = Layer(np.ascontiguousarray(weights[:, 1:] - weights[:, :1]), bias[1:] - bias[0])
    return ReorderedModel(replace(model, stack=stack), warnings)


def _check_class_count(count: int, labels: Sequence[str]) -> None:
    if count != len(labels):
        raise InvalidInput(
            "too_many_classes" if len(labels) > count else "too_few_classes",
            f"The model has {count} classes, and the target has {quote_all(labels)}.",
            remedy="Calibrate it on rows of just the classes that it was trained on, with some of each.",
            parts={"count": len(labels), "limit": count},
            at="/target",
        )


def _stated_order(model_classes: Sequence[str], labels: Sequence[str]) -> list[int]:
    """The index in `labels` of each of the model's classes."""
    order = [class_index(label, labels, at="/classes") for label in model_classes]
    if sorted(order) != list(range(len(labels))):
        raise InvalidInput(
            "invalid_input",
            f"The classes are {quote_all(labels)}, and not {quote_all(model_classes)}.",
            remedy="List each of them once.",
            parts={"option": "classes"},
            at="/classes",
        )
    return order


def _sorted_order(labels: Sequence[str]) -> list[int]:
    """The indices that sort the labels: as numbers if they all are, and else as text."""
    try:
        keys = np.array(labels, np.float64)
    except ValueError:
        keys = np.array(labels)
    order: list[int] = np.argsort(keys).tolist()
    return order


def _likeliest_order(sample: TrainingSample, model: Model) -> list[int]:
    """For each of the model's classes, the sample's class that gives the rows the highest likelihood.

    Every class counts the same, and so neither the model's class shares nor the sample's have any effect.
    """
    logits = Scorer(model).logits(sample.rows)
    mean_logits = np.column_stack([logits[sample.codes == code].mean(axis=0) for code in range(sample.n_classes)])
    _, order = linear_sum_assignment(mean_logits, maximize=True)
    return [int(code) for code in order]

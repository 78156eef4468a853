"""Reads XGBoost's JSON format, as `save_model("model.json")` writes it."""

import json
import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.errors import InvalidInput, clip, quote
from breakeven.model.importing.foreign import (
    XGBOOST,
    CategoryBytes,
    CategorySplit,
    EarlyStop,
    ForeignModel,
    ForeignTree,
    ValueRange,
)

JsonObject = dict[str, Any]

# The base score of the first kind is a probability, and that of the second a margin.
_LOGISTIC_OBJECTIVES = ("binary:logistic", "reg:logistic")
_MARGIN_OBJECTIVES = ("binary:logitraw", "multi:softprob", "multi:softmax")


def read_xgboost(text: str) -> ForeignModel:
    """Parses a model file. A damaged one raises a built-in error, such as ValueError or KeyError."""
    learner = json.loads(text)["learner"]
    booster = learner["gradient_booster"]
    objective = learner["objective"]["name"]
    parameters = learner["learner_model_param"]
    _check_is_supported(booster, objective, parameters)

    model = booster.get("gbtree", booster)["model"]  # a DART booster wraps a plain one
    trees = []
    for tree, output, weight in zip(
        model["trees"], model["tree_info"], _read_tree_weights(booster, model), strict=True
    ):
        trees += _read_trees(tree, int(output), weight)
    margin_count = max(int(parameters.get("num_class", 0)), 1)
    outputs = {tree.output for tree in trees}
    if sorted(outputs) != list(range(len(outputs))) or len(outputs) != margin_count:
        raise ValueError("a class has no tree")

    feature_types = learner.get("feature_types", [])
    categorical_features = {index for index, feature_type in enumerate(feature_types) if feature_type == "c"}
    encodings = _read_encodings(model, categorical_features)
    names = learner.get("feature_names")
    return ForeignModel(
        library=XGBOOST,
        feature_count=int(parameters["num_feature"]),
        feature_names=names if names else None,
        trees=trees,
        scale=1.0,
        bias=_read_bias(parameters, objective, margin_count),
        early_stop=_read_early_stop(learner, model, margin_count, len(trees)),
        categorical_features=categorical_features,
        categories_by_feature={index: each for index, each in encodings.items() if isinstance(each, list)},
        category_bytes={index: each for index, each in encodings.items() if isinstance(each, CategoryBytes)},
        drops_categories="cats" not in model,
    )


def float32_range(value: float) -> ValueRange:
    """The numbers that XGBoost, which works in float32, takes for `value`."""
    value_32 = np.float32(value)
    below, highest = _largest_going_left(np.array([value_32, np.nextafter(value_32, np.float32(np.inf))], np.float64))
    return ValueRange(math.nextafter(below, math.inf), float(highest))


def _check_is_supported(booster: JsonObject, objective: str, parameters: JsonObject) -> None:
    is_classifier = objective in _LOGISTIC_OBJECTIVES + _MARGIN_OBJECTIVES and parameters.get("num_target", "1") == "1"
    if not is_classifier or booster["name"] == "gblinear":
        raise InvalidInput(
            "unsupported_model",
            f"The model is a {quote(booster['name'])} with the objective {quote(objective)}.",
            remedy="Import trees that classify; for any other model, upload its scores and train with score_column.",
            parts={
                "booster": clip(booster["name"]),
                "objective": clip(objective),
                "option": "score_column",
            },
        )


def _read_tree_weights(booster: JsonObject, model: JsonObject) -> list[float]:
    """DART's weight for each tree, which a file may keep in either of two places. Without DART, each is 1."""
    for section in (booster, model):
        weights: list[float] | None = section.get("weight_drop")
        if weights:
            return weights
    return [1.0] * len(model["trees"])


def _read_bias(parameters: JsonObject, objective: str, margin_count: int) -> Floats:
    """The margins before any tree. Older files have one base score for all classes."""
    base_scores = [float(word) for word in parameters["base_score"].strip("[]").split(",")]
    if objective in _LOGISTIC_OBJECTIVES:
        base_scores = [math.log(score / (1 - score)) for score in base_scores]
    return np.broadcast_to(base_scores, margin_count).copy()


def _read_early_stop(learner: JsonObject, model: JsonObject, margin_count: int, tree_count: int) -> EarlyStop | None:
    """None unless there are trees past the best iteration. `XGBClassifier` leaves those out, and `Booster` does not."""
    attributes = learner.get("attributes", {})
    if "best_iteration" not in attributes:
        return None
    trees_per_iteration = margin_count * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    best_tree_count = (int(attributes["best_iteration"]) + 1) * trees_per_iteration
    if best_tree_count >= tree_count:
        return None
    return EarlyStop(best_tree_count, is_applied="scikit_learn" in attributes)


def _read_encodings(model: JsonObject, categorical_features: set[int]) -> dict[int, list[object] | CategoryBytes]:
    encodings = {}
    for index, encoding in enumerate(model.get("cats", {}).get("enc", [])):
        if index in categorical_features and encoding["values"]:
            encodings[index] = _read_categories(encoding)
    return encodings


def _read_categories(encoding: JsonObject) -> list[object] | CategoryBytes:
    """One feature's categories. Whole numbers are listed as they are; text is signed UTF-8 bytes, with offsets."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    data = bytes(value % 256 for value in encoding["values"])
    if not data.isascii():
        return CategoryBytes(data, encoding["offsets"])
    return [data[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]


def _read_trees(tree: JsonObject, output: int, weight: float) -> list[ForeignTree]:
    """One tree of the file. If its leaves have a value for each class, it becomes a tree for each class."""
    node_count = len(tree["left_children"])

    def read_integers(name: str) -> Ints:
        return np.array(tree[name], np.int64).reshape(node_count)

    left = read_integers("left_children")
    right = read_integers("right_children")
    # This one field holds the threshold of a split and the value of a leaf.
    conditions = np.array(tree["split_conditions"], np.float32).astype(np.float64).reshape(node_count)
    plain_tree = ForeignTree(
        output=output,
        left=left,
        right=right,
        feature=read_integers("split_indices"),
        threshold=_largest_going_left(conditions),
        missing_right=read_integers("default_left") == 0,
        zero_is_missing=np.zeros(node_count, np.bool_),
        value=weight * conditions,
        category_splits=_read_category_splits(tree, left),
        cover=np.array(tree["sum_hessian"], np.float64).reshape(node_count) if "sum_hessian" in tree else None,
    )
    leaf_size = int(tree["tree_param"].get("size_leaf_vector", 1))
    if leaf_size <= 1:
        return [plain_tree]

    # Such a leaf has the number of its values in place of a right child.
    leaf_values = np.array(tree["leaf_weights"], np.float32).astype(np.float64).reshape(-1, leaf_size)
    values = weight * leaf_values[np.where(left < 0, right, 0)]
    return [replace(plain_tree, output=index, value=values[:, index]) for index in range(leaf_size)]


def _largest_going_left(conditions: Floats) -> Floats:
    """The largest float64 whose float32 is below each condition: XGBoost goes left if `float32(x) < condition`."""
    conditions_32 = conditions.astype(np.float32)
    previous_32 = np.nextafter(conditions_32, np.float32(-np.inf))
    midpoints = (previous_32.astype(np.float64) + conditions_32) / 2
    midpoint_rounds_down = midpoints.astype(np.float32) < conditions_32
    return np.where(midpoint_rounds_down, midpoints, np.nextafter(midpoints, -np.inf))


def _read_category_splits(tree: JsonObject, left: Ints) -> dict[int, CategorySplit]:
    """Each such split has a run of `categories`: the codes that go right."""
    nodes = tree.get("categories_nodes", [])
    starts = tree.get("categories_segments", [])
    sizes = tree.get("categories_sizes", [])
    splits = {}
    for node, start, size in zip(nodes, starts, sizes, strict=True):
        is_split = left[node] >= 0
        if is_split:
            splits[node] = CategorySplit(frozenset(tree["categories"][start : start + size]), codes_go_right=True)
    return splits

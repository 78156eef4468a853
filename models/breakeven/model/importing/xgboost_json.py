"""Reads XGBoost's JSON format, as `save_model("model.json")` writes it."""

import json
import math
from itertools import pairwise
from typing import Any

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.errors import InvalidInput, Notice, clip, quote
from breakeven.model.importing.foreign import CategorySplit, ForeignModel, ForeignTree

JsonObject = dict[str, Any]

_TWO_CLASS_OBJECTIVES = ("binary:logistic", "reg:logistic", "binary:logitraw")


def read_xgboost(text: str) -> ForeignModel:
    """Parses a model file. A damaged one raises a built-in error, such as ValueError or KeyError."""
    learner = json.loads(text)["learner"]
    booster = learner["gradient_booster"]
    objective = learner["objective"]["name"]
    parameters = learner["learner_model_param"]
    _check_is_supported(booster, objective, parameters)

    model = booster.get("gbtree", booster)["model"]  # a DART booster wraps a plain one
    trees = model["trees"]
    weights = _read_tree_weights(booster, model)
    warnings = []
    best_tree_count = _count_trees_to_best_iteration(learner, model)
    if best_tree_count is not None and best_tree_count < len(trees):
        warnings.append(
            Notice(
                "early_stopping",
                f"Training stopped early: the first {best_tree_count} trees are used, as XGBClassifier would.",
                parts={"trees": best_tree_count},
            )
        )
        trees = trees[:best_tree_count]

    base_score = float(parameters["base_score"].strip("[]"))
    feature_types = learner.get("feature_types", [])
    categorical_features = {index for index, feature_type in enumerate(feature_types) if feature_type == "c"}
    names = learner.get("feature_names")
    return ForeignModel(
        library="XGBoost",
        feature_count=int(parameters["num_feature"]),
        feature_names=names if names else None,
        trees=[_read_tree(tree, weight) for tree, weight in zip(trees, weights, strict=False)],
        scale=1.0,
        bias=base_score if objective == "binary:logitraw" else math.log(base_score / (1 - base_score)),
        categorical_features=categorical_features,
        categories_by_feature=_read_categories_by_feature(model, categorical_features),
        warnings=warnings,
    )


def _check_is_supported(booster: JsonObject, objective: str, parameters: JsonObject) -> None:
    is_two_class = objective in _TWO_CLASS_OBJECTIVES and parameters.get("num_target", "1") == "1"
    if not is_two_class or booster["name"] == "gblinear":
        raise InvalidInput(
            "unsupported_model",
            f"The model is a {quote(booster['name'])} with the objective {quote(objective)}.",
            remedy="Import trees for two classes; for any other model, upload its scores and train with score_column.",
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


def _count_trees_to_best_iteration(learner: JsonObject, model: JsonObject) -> int | None:
    """How many trees early stopping chose, or None if it was not used."""
    best_iteration = learner.get("attributes", {}).get("best_iteration")
    if best_iteration is None:
        return None
    iterations = int(best_iteration) + 1
    return iterations * int(model["gbtree_model_param"].get("num_parallel_tree", 1))


def _read_categories_by_feature(model: JsonObject, categorical_features: set[int]) -> dict[int, list[object]]:
    categories_by_feature = {}
    for index, encoding in enumerate(model.get("cats", {}).get("enc", [])):
        if index in categorical_features and encoding["values"]:
            categories_by_feature[index] = _read_categories(encoding)
    return categories_by_feature


def _read_categories(encoding: JsonObject) -> list[object]:
    """One feature's categories. Whole numbers are listed as they are; text is signed UTF-8 bytes, with offsets."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    data = bytes(value % 256 for value in encoding["values"])
    if not data.isascii():  # XGBoost 3.2 counts characters where it should count bytes
        raise InvalidInput(
            "unsupported_model",
            "The model has category names outside ASCII, which XGBoost does not save whole.",
            remedy="Train it on codes or on ASCII names, or upload its scores and train with score_column.",
            parts={"option": "score_column"},
        )
    return [data[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]


def _read_tree(tree: JsonObject, weight: float) -> ForeignTree:
    node_count = len(tree["left_children"])

    def read_integers(name: str) -> Ints:
        return np.array(tree[name], np.int64).reshape(node_count)

    left = read_integers("left_children")
    right = read_integers("right_children")
    feature = read_integers("split_indices")
    default_left = read_integers("default_left")
    # This one field holds the threshold of a split and the value of a leaf.
    conditions = np.array(tree["split_conditions"], np.float32).astype(np.float64).reshape(node_count)
    return ForeignTree(
        left=left,
        right=right,
        feature=feature,
        threshold=_largest_going_left(conditions),
        missing_right=default_left == 0,
        value=weight * conditions,
        category_splits=_read_category_splits(tree, left),
    )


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

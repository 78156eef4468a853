"""XGBoost's JSON format, as `save_model("model.json")` writes it."""

import json
import math
from itertools import pairwise
from typing import Any

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.errors import quote
from breakeven.model.importing.foreign import CodeSet, ForeignModel, ForeignTree, unsupported


def read_xgboost(text: str) -> ForeignModel:
    learner = json.loads(text)["learner"]
    booster, objective = learner["gradient_booster"], learner["objective"]["name"]
    settings = learner["learner_model_param"]
    is_two_class = objective in ("binary:logistic", "reg:logistic", "binary:logitraw")
    if not is_two_class or settings.get("num_target", "1") != "1" or booster["name"] == "gblinear":
        raise unsupported(
            f"The model is a {quote(booster['name'])} with the objective {quote(objective)}. Import trees for two "
            "classes; for any other model, upload its scores and train with score_column."
        )
    model = booster.get("gbtree", booster)["model"]
    trees, warnings = model["trees"], []
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1.0] * len(trees)
    if (best := learner.get("attributes", {}).get("best_iteration")) is not None:
        kept = (int(best) + 1) * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
        if kept < len(trees):
            warnings.append(f"Training stopped early: the first {kept} trees are used, as XGBClassifier would.")
            trees = trees[:kept]
    base = float(settings["base_score"].strip("[]"))
    coded = {place for place, kind in enumerate(learner.get("feature_types", [])) if kind == "c"}
    encodings = model.get("cats", {}).get("enc", [])
    return ForeignModel(
        trainer="XGBoost",
        width=int(settings["num_feature"]),
        names=learner.get("feature_names") or None,
        trees=[_tree(tree, weight) for tree, weight in zip(trees, weights, strict=False)],
        scale=1.0,
        bias=base if objective == "binary:logitraw" else math.log(base / (1 - base)),
        coded=coded,
        labels={place: _labels(each) for place, each in enumerate(encodings) if place in coded and each["values"]},
        warnings=warnings,
    )


def _labels(encoding: dict[str, Any]) -> list[object]:
    """Whole numbers as they are; text as UTF-8 bytes, with the offset of each label."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    data = bytes(value % 256 for value in encoding["values"])
    if not data.isascii():  # XGBoost 3.2 counts characters where it should count bytes
        raise unsupported(
            "The model has category names outside ASCII, which XGBoost does not save whole. "
            "Train it on codes or on ASCII names, or upload its scores and train with score_column."
        )
    return [data[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]


def _last_below(conditions: Floats) -> Floats:
    """The largest float64 whose float32 is below each condition: XGBoost goes left if float32(x) < condition."""
    at = conditions.astype(np.float32)
    middle = (np.nextafter(at, np.float32(-np.inf)).astype(np.float64) + at) / 2
    return np.where(middle.astype(np.float32) < at, middle, np.nextafter(middle, -np.inf))


def _tree(tree: dict[str, Any], weight: float) -> ForeignTree:
    size = len(tree["left_children"])
    left, right, feature, default_left = (
        np.array(tree[name], np.int64).reshape(size)
        for name in ("left_children", "right_children", "split_indices", "default_left")
    )
    conditions = np.array(tree["split_conditions"], np.float32).astype(np.float64).reshape(size)
    spans = (tree.get(f"categories_{name}", []) for name in ("nodes", "segments", "sizes"))
    return ForeignTree(
        left=left,
        right=right,
        feature=feature,
        threshold=_last_below(conditions),
        missing_right=default_left == 0,
        value=weight * conditions,
        sets={
            node: CodeSet(frozenset(tree["categories"][start : start + count]), go_right=True)
            for node, start, count in zip(*spans, strict=True)
            if left[node] >= 0
        },
    )

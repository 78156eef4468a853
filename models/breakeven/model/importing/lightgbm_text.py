"""LightGBM's text format, as `Booster.save_model` writes it."""

import json
import re

import numpy as np

from breakeven.errors import quote
from breakeven.model.importing.foreign import CodeSet, ForeignModel, ForeignTree, unsupported

# Bits of a split's `decision_type`; the two above them say what counts as missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2


def read_lightgbm(text: str) -> ForeignModel:
    body, found, tail = text.partition("end of trees")
    if not found:
        raise ValueError("it is cut short")
    head, *blocks = map(_fields, re.split(r"^Tree=\d+\s*$", body, flags=re.MULTILINE))
    objective, *settings = head.get("objective", "custom").split()
    if head["num_tree_per_iteration"] != "1" or objective not in ("binary", "cross_entropy", "custom"):
        raise unsupported(
            f"The model's objective is {quote(objective)}. Import a two-class model; "
            "for any other, upload its scores and train with score_column."
        )
    names = head["feature_names"].split(" ")
    trees = [_tree(block) for block in blocks]
    coded = {place for place, info in enumerate(head["feature_infos"].split()) if info[0] != "[" and info != "none"}
    if stated := re.search(r"^\[categorical_feature: ([\d,]+)\]", tail, re.MULTILINE):
        coded |= set(map(int, stated[1].split(",")))
    labels = re.search(r"^pandas_categorical:(.*)", tail, re.MULTILINE)
    steepness = float(dict(each.split(":") for each in settings).get("sigmoid", 1))
    return ForeignModel(
        trainer="LightGBM",
        width=len(names),
        names=None if names == [f"Column_{place}" for place in range(len(names))] else names,
        trees=trees,
        scale=steepness / len(trees) if "average_output" in head else steepness,
        bias=0.0,
        coded=coded,
        unplaced_labels=(json.loads(labels[1]) if labels else None) or [],
    )


def _fields(block: str) -> dict[str, str]:
    return dict(line.rstrip("\r").partition("=")[::2] for line in block.split("\n"))


def _tree(fields: dict[str, str]) -> ForeignTree:
    """Its splits come first, then its leaves."""
    splits = int(fields["num_leaves"]) - 1

    def by_node(name: str, dtype: type, at_leaves: int = 0) -> np.ndarray:
        values: np.ndarray = np.array(fields[name].split() if splits else [], dtype)
        if len(values) != splits:
            raise ValueError(f"a tree's {name} has the wrong length")
        return np.append(values, np.full(splits + 1, at_leaves, dtype))

    kind, threshold = by_node("decision_type", np.int64), by_node("threshold", np.float64)
    is_set, missing = (kind & _CATEGORICAL) > 0, kind >> 2
    if fields.get("is_linear", "0") != "0" or (missing[~is_set] == _ZERO_IS_MISSING).any():
        raise unsupported(
            "The model uses linear_tree or zero_as_missing, which cannot be imported. "
            "Upload its scores and train with score_column."
        )
    is_leaf = np.arange(2 * splits + 1) > splits - 1
    left, right = (by_node(name, np.int64) for name in ("left_child", "right_child"))
    left, right = (np.where(is_leaf, -1, np.where(child < 0, splits + ~child, child)) for child in (left, right))
    words = np.array(fields.get("cat_threshold", "").split(), "<u4")
    bounds = np.array(fields.get("cat_boundaries", "").split(), np.int64)
    sets = {}
    for node in np.flatnonzero(is_set).tolist():
        own = words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]]
        codes = np.flatnonzero(np.unpackbits(own.view(np.uint8), bitorder="little"))
        sets[node] = CodeSet(frozenset(codes.tolist()), go_right=False)
    leaves = np.array(fields["leaf_value"].split(), np.float64).reshape(splits + 1)
    return ForeignTree(
        left=left,
        right=right,
        feature=by_node("split_feature", np.int64),
        threshold=threshold,
        # Where training saw no missing value, LightGBM reads one as 0.
        missing_right=is_set | np.where(missing == _NAN_IS_MISSING, (kind & _DEFAULT_LEFT) == 0, threshold < 0),
        value=np.append(np.zeros(splits), leaves),
        sets=sets,
    )

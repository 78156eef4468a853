"""Reads LightGBM's text format, as `Booster.save_model` writes it.

The file is a header and then a block for each tree, all in `key=value` lines. After "end of trees" come the training
parameters and the pandas categories.
"""

import json
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.errors import InvalidInput, clip, quote
from breakeven.model.importing.foreign import LIGHTGBM, CategorySplit, ForeignModel, ForeignTree, ValueRange

_ZERO_THRESHOLD = float(np.float32(1e-35))
ZERO_RANGE = ValueRange(-_ZERO_THRESHOLD, _ZERO_THRESHOLD)  # what `zero_as_missing` takes for zero

_CLASSIFYING_OBJECTIVES = ("binary", "cross_entropy", "multiclass", "multiclassova", "custom")

# A split's `decision_type` has two flags in its lowest bits. The bits above them say what counts as missing.
_CATEGORICAL_BIT = 1
_DEFAULT_LEFT_BIT = 2
_MISSING_TYPE_SHIFT = 2
_NOTHING_IS_MISSING = 0
_ZERO_IS_MISSING = 1


def read_lightgbm(text: str) -> ForeignModel:
    """Parses a model file. A damaged one raises a built-in error, such as ValueError or KeyError."""
    body, end_mark, footer = text.partition("end of trees")
    if not end_mark:
        raise ValueError("it is cut short")
    blocks = re.split(r"^Tree=\d+\s*$", body, flags=re.MULTILINE)
    header, *tree_blocks = [_parse_fields(block) for block in blocks]

    objective, *objective_settings = header.get("objective", "custom").split()
    if objective not in _CLASSIFYING_OBJECTIVES:
        raise InvalidInput(
            "unsupported_model",
            f"The model's objective is {quote(objective)}.",
            remedy="Import a classifier; for any other model, upload its scores and train with score_column.",
            parts={"objective": clip(objective), "option": "score_column"},
        )

    names = header["feature_names"].split(" ")
    margin_count = int(header["num_tree_per_iteration"])
    if not 0 < margin_count <= len(tree_blocks):
        raise ValueError("a class has no tree")
    trees = [_read_tree(fields, number % margin_count) for number, fields in enumerate(tree_blocks)]
    settings = dict(setting.split(":") for setting in objective_settings)
    scale = float(settings.get("sigmoid", 1))
    if "average_output" in header:  # a random forest
        scale /= len(trees) // margin_count
    return ForeignModel(
        library=LIGHTGBM,
        feature_count=len(names),
        feature_names=names,
        trees=trees,
        scale=scale,
        bias=np.zeros(margin_count),
        is_one_vs_rest=objective == "multiclassova",
        categorical_features=_read_categorical_features(header, footer),
        training_ranges=_read_training_ranges(header),
        unassigned_categories=_read_pandas_categories(footer),
    )


def _parse_fields(block: str) -> dict[str, str]:
    fields = {}
    for line in block.split("\n"):
        key, _, value = line.rstrip("\r").partition("=")
        fields[key] = value
    return fields


def _read_categorical_features(header: dict[str, str], footer: str) -> set[int]:
    # A feature's info is "[min:max]" for a number, "none" if it is unused, and otherwise a list of codes.
    infos = header["feature_infos"].split()
    indices = {index for index, info in enumerate(infos) if not info.startswith("[") and info != "none"}
    parameter = re.search(r"^\[categorical_feature: ([\d,]+)\]", footer, re.MULTILINE)
    if parameter:
        indices |= {int(index) for index in parameter[1].split(",")}
    return indices


def _read_training_ranges(header: dict[str, str]) -> dict[int, ValueRange]:
    ranges = {}
    for index, info in enumerate(header["feature_infos"].split()):
        if info != "none":
            values = [float(word) for word in info.strip("[]").split(":")]
            ranges[index] = ValueRange(min(values), max(values))
    return ranges


def _read_pandas_categories(footer: str) -> list[list[object]]:
    line = re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)
    if line is None:
        return []
    categories: list[list[object]] | None = json.loads(line[1])
    return categories if categories else []


def _read_tree(fields: dict[str, str], output: int) -> ForeignTree:
    """LightGBM numbers splits and leaves apart. In the result, the splits are the first nodes and the leaves follow."""
    split_count = int(fields["num_leaves"]) - 1
    decision_type = _read_by_node(fields, "decision_type", np.int64, split_count)
    threshold = _read_by_node(fields, "threshold", np.float64, split_count)
    is_categorical = (decision_type & _CATEGORICAL_BIT) != 0
    missing_type = decision_type >> _MISSING_TYPE_SHIFT
    if fields.get("is_linear", "0") != "0":
        raise InvalidInput(
            "unsupported_model",
            "The model uses linear_tree, which cannot be imported.",
            remedy="Upload its scores and train with score_column.",
            parts={"option": "score_column"},
        )

    # Where training saw no missing value, LightGBM reads one as 0. A missing category always goes right.
    default_right = (decision_type & _DEFAULT_LEFT_BIT) == 0
    zero_goes_right = threshold < 0
    missing_right = is_categorical | np.where(missing_type == _NOTHING_IS_MISSING, zero_goes_right, default_right)

    left = _read_children(fields, "left_child", split_count)
    right = _read_children(fields, "right_child", split_count)
    category_splits = _read_category_splits(fields, is_categorical, threshold)
    leaf_values = np.array(fields["leaf_value"].split(), np.float64).reshape(split_count + 1)
    return ForeignTree(
        output=output,
        left=left,
        right=right,
        feature=_read_by_node(fields, "split_feature", np.int64, split_count),
        threshold=threshold,
        missing_right=missing_right,
        zero_is_missing=~is_categorical & (missing_type == _ZERO_IS_MISSING),
        value=np.append(np.zeros(split_count), leaf_values),
        category_splits=category_splits,
    )


def _read_by_node(fields: dict[str, str], name: str, dtype: type, split_count: int) -> NDArray[Any]:
    """Reads a field that has a value for each split, and appends a zero for each leaf."""
    words = fields[name].split() if split_count else []
    values: NDArray[Any] = np.array(words, dtype)
    if len(values) != split_count:
        raise ValueError(f"a tree's {name} has the wrong length")
    return np.append(values, np.zeros(split_count + 1, dtype))


def _read_children(fields: dict[str, str], name: str, split_count: int) -> Ints:
    """One child of each node, or -1 at a leaf. The file writes leaf k as the negative number `~k`."""
    written = _read_by_node(fields, name, np.int64, split_count)
    children = np.where(written < 0, split_count + ~written, written)
    children[split_count:] = -1
    return children


def _read_category_splits(fields: dict[str, str], is_categorical: Flags, threshold: Floats) -> dict[int, CategorySplit]:
    """Each such split has a bitset of the codes that go left, in 32-bit words. Its threshold numbers that bitset."""
    words = np.array(fields.get("cat_threshold", "").split(), "<u4")
    boundaries = np.array(fields.get("cat_boundaries", "").split(), np.int64)
    splits = {}
    for node in np.flatnonzero(is_categorical).tolist():
        bitset_number = int(threshold[node])
        bitset = words[boundaries[bitset_number] : boundaries[bitset_number + 1]]
        codes = np.flatnonzero(np.unpackbits(bitset.view(np.uint8), bitorder="little"))
        splits[node] = CategorySplit(frozenset(codes.tolist()), codes_go_right=False)
    return splits

"""A tree model as another library describes it, before it is bound to the columns of a dataset."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints

LIGHTGBM = "LightGBM"
XGBOOST = "XGBoost"


class ValueRange(NamedTuple):
    """The numbers from `low` to `high`, both included."""

    low: float
    high: float

    def holds(self, values: Floats) -> Flags:
        return (values >= self.low) & (values <= self.high)


class CategorySplit(NamedTuple):
    """A split on the library's category codes: those in `codes` go one way, and all others go the other."""

    codes: frozenset[int]
    codes_go_right: bool

    def goes_right(self, values: Floats) -> Flags:
        return np.asarray(np.isin(np.floor(values), list(self.codes)) == self.codes_go_right)


class CategoryBytes(NamedTuple):
    """Category names outside ASCII, as XGBoost saves them: UTF-8 end to end, and the offsets between them.

    For a pandas frame the offsets count characters, and the data is cut to as many bytes. For others they count bytes.
    """

    data: bytes
    offsets: list[int]


@dataclass(frozen=True, kw_only=True)
class ForeignTree:
    """One tree, which adds to the model's margin number `output`, as arrays by node like those of `TreeNodes`.

    A row goes right if its value is above `threshold`, except at the nodes that are keys of `category_splits`.
    `zero_is_missing` marks the splits that send a zero the way of a missing value. `cover` is the sum of the hessians
    of the training rows that reached each node, and is read only from XGBoost's files.
    """

    output: int
    left: Ints
    right: Ints
    feature: Ints
    threshold: Floats
    missing_right: Flags
    zero_is_missing: Flags
    value: Floats
    category_splits: dict[int, CategorySplit]
    cover: Floats | None = None

    def threshold_splits(self) -> Ints:
        """The nodes that compare a value with their threshold."""
        is_threshold_split = self.left >= 0
        is_threshold_split[list(self.category_splits)] = False
        return np.flatnonzero(is_threshold_split)


class EarlyStop(NamedTuple):
    """How many trees early stopping chose, and whether the object that saved the file predicts with only those."""

    tree_count: int
    is_applied: bool


@dataclass(frozen=True, kw_only=True)
class ForeignModel:
    """A classifier with one margin for two classes, or else one for each class.

    A margin is `scale * (the sum of its trees' leaves) + bias`. The probabilities are the softmax of several margins,
    or the sigmoid of each if there is only one or the model `is_one_vs_rest`.

    `feature_names` is None if the file has none.
    `categorical_features` are the indices of the features that it treats as category codes. `training_ranges` has the
    least and greatest value that training saw of a feature, where the file tells.

    A file may say which category each code stands for, as a list in the order of the codes. XGBoost's gives
    `categories_by_feature` and `category_bytes`, unless it is of a version that `drops_categories`. LightGBM's gives
    `unassigned_categories`: a list for each category column of the training frame, in order, without saying which
    columns those are.
    """

    library: str
    feature_count: int
    feature_names: list[str] | None
    trees: list[ForeignTree]
    scale: float
    bias: Floats  # (margins,)
    is_one_vs_rest: bool = False
    early_stop: EarlyStop | None = None
    categorical_features: set[int]
    training_ranges: dict[int, ValueRange] = field(default_factory=dict)
    categories_by_feature: dict[int, list[object]] = field(default_factory=dict)
    category_bytes: dict[int, CategoryBytes] = field(default_factory=dict)
    drops_categories: bool = False
    unassigned_categories: list[list[object]] = field(default_factory=list)

    @cached_property
    def thresholds(self) -> dict[int, Floats]:
        """The distinct finite thresholds, ascending, of each feature that has any."""
        by_feature = defaultdict(list)
        for tree in self.trees:
            nodes = tree.threshold_splits()
            nodes = nodes[np.isfinite(tree.threshold[nodes])]
            for feature, threshold in zip(tree.feature[nodes].tolist(), tree.threshold[nodes].tolist(), strict=True):
                by_feature[feature].append(threshold)
        return {feature: np.unique(thresholds) for feature, thresholds in by_feature.items()}

    @cached_property
    def split_codes(self) -> dict[int, set[int]]:
        """The codes that its category splits name, for each feature that has any."""
        by_feature: defaultdict[int, set[int]] = defaultdict(set)
        for tree in self.trees:
            for node, split in tree.category_splits.items():
                by_feature[int(tree.feature[node])].update(split.codes)
        return dict(by_feature)

    def splits_on(self, feature: int) -> bool:
        """Whether some tree tells the feature's values apart."""
        return feature in self.thresholds or feature in self.split_codes

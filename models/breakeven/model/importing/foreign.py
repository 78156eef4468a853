"""A tree model as another library describes it, before it is bound to the columns of a dataset."""

from dataclasses import dataclass, field
from typing import NamedTuple

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.errors import Notice


class CategorySplit(NamedTuple):
    """A split on the library's category codes: those in `codes` go one way, and all others go the other."""

    codes: frozenset[int]
    codes_go_right: bool


@dataclass(frozen=True)
class ForeignTree:
    """One tree, as arrays by node like those of `TreeNodes`.

    A row goes right if its value is above `threshold`, except at the nodes that are keys of `category_splits`.
    """

    left: Ints
    right: Ints
    feature: Ints
    threshold: Floats
    missing_right: Flags
    value: Floats
    category_splits: dict[int, CategorySplit]


@dataclass(frozen=True, kw_only=True)
class ForeignModel:
    """A two-class model whose log-odds are `scale * (the sum of its trees' leaves) + bias`.

    `library` names the library. `feature_names` are those of the features, or None if the file has none.
    `categorical_features` are the indices of the features that it treats as category codes.

    A file may say which category each code stands for, as a list in the order of the codes. XGBoost's gives
    `categories_by_feature`. LightGBM's gives `unassigned_categories`: a list for each category column of the training
    frame, in order, without saying which columns those are.
    """

    library: str
    feature_count: int
    feature_names: list[str] | None
    trees: list[ForeignTree]
    scale: float
    bias: float
    categorical_features: set[int]
    categories_by_feature: dict[int, list[object]] = field(default_factory=dict)
    unassigned_categories: list[list[object]] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

"""A model as another library describes it, and how it is bound to a dataset's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.errors import InvalidInput, quote, quote_all
from breakeven.model.encode import feature_of
from breakeven.model.form import Column, Feature, Layer, Lookup, Model, TreeNodes, Trees, Value
from breakeven.tables.spelling import TRUTH, is_truth_pair, key_of
from breakeven.tables.table import Table


class CodeSet(NamedTuple):
    """A split on category codes: those in `codes` go one way, and all others the other."""

    codes: frozenset[int]
    go_right: bool


@dataclass(frozen=True)
class ForeignTree:
    """Arrays by node, as in `TreeNodes`. A row goes right if x > `threshold`, or as its node's `sets` entry says."""

    left: Ints
    right: Ints
    feature: Ints
    threshold: Floats
    missing_right: Flags
    value: Floats
    sets: dict[int, CodeSet]


@dataclass(frozen=True, kw_only=True)
class ForeignModel:
    """Its log-odds are `scale * sum of leaves + bias`. `names` is None if the file has none.

    `coded` are the features that it treats as categories. `labels` name their codes, by feature;
    `unplaced_labels` do so for the training frame's category columns, in order, without saying which those are.
    """

    trainer: str
    width: int
    names: list[str] | None
    trees: list[ForeignTree]
    scale: float
    bias: float
    coded: set[int]
    labels: dict[int, list[object]] = field(default_factory=dict)
    unplaced_labels: list[list[object]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def unsupported(detail: str) -> InvalidInput:
    return InvalidInput("unsupported_model", detail)


def bind(foreign: ForeignModel, table: Table, candidates: Sequence[str]) -> Model:
    """`candidates` are the columns of `table` that it may read; a model with no names takes them in order."""
    names = _column_names(foreign, candidates)
    labels = _labels(foreign, table, names)
    features, codes = zip(
        *(_feature(foreign, table, name, place, labels.get(place)) for place, name in enumerate(names)), strict=True
    )
    columns: list[Column] = [
        Value(place) if own is None else Lookup(place, np.append(own, np.nan)) for place, own in enumerate(codes)
    ]
    set_columns: dict[tuple[int, CodeSet], int] = {}
    trees = []
    for tree in foreign.trees:
        column, low = tree.feature.copy(), tree.threshold.copy()
        for node, split in tree.sets.items():
            place = int(tree.feature[node])
            if (place, split) not in set_columns:
                goes_right = np.isin(codes[place], list(split.codes)) == split.go_right
                set_columns[place, split] = len(columns)
                columns.append(Lookup(place, np.append(goes_right, np.nan)))
            column[node], low[node] = set_columns[place, split], 0.5
        high = np.full(len(low), np.inf)
        trees.append(TreeNodes(tree.left, tree.right, column, low, high, tree.missing_right, tree.value))
    stack = Layer(np.array([[foreign.scale]]), np.array([foreign.bias]))
    return Model(features, tuple(columns), (Trees.from_nodes(trees),), stack)


def _column_names(foreign: ForeignModel, candidates: Sequence[str]) -> list[str]:
    if foreign.names is None:
        if len(candidates) != foreign.width:
            raise InvalidInput(
                "features_required",
                f"The model has {foreign.width} features with no names, and there are {len(candidates)} columns to "
                "choose from. List its features in the order of its training, as ?features=a,b,c.",
                at="/features",
            )
        return list(candidates)
    # LightGBM writes a space in a name as an underscore.
    by_key = {key_of(name).replace(" ", "_"): name for name in candidates} | {key_of(name): name for name in candidates}
    if absent := [name for name in foreign.names if key_of(name) not in by_key]:
        raise InvalidInput(
            "absent_feature",
            f"The model reads {quote_all(absent)}, which the dataset lacks. Its columns are {quote_all(candidates)}.",
            at="/dataset",
        )
    return [by_key[key_of(name)] for name in foreign.names]


def _labels(foreign: ForeignModel, table: Table, names: list[str]) -> dict[int, list[object]]:
    if not foreign.unplaced_labels:
        return foreign.labels
    # An ordered category column has labels, though it is split as a number; a true/false column has none.
    texts = {place: feature_of(name, table) for place, name in enumerate(names) if table.type_of(name) == "category"}
    for places in (
        foreign.coded,
        foreign.coded | {place for place, each in texts.items() if not each.flag},
        foreign.coded | set(texts),
    ):
        if len(places) == len(foreign.unplaced_labels):
            return dict(zip(sorted(places), foreign.unplaced_labels, strict=True))
    raise unsupported(
        f"The model names the categories of {len(foreign.unplaced_labels)} columns, and it is not clear which those "
        "are. Upload the dataset with ?types=NAME:category for each column that was a pandas category."
    )


def _feature(
    foreign: ForeignModel, table: Table, name: str, place: int, labels: list[object] | None
) -> tuple[Feature, Floats | None]:
    """The feature, and for a category the library's code of each of its categories."""
    own = feature_of(name, table)
    if labels is not None:
        keys = tuple(map(key_of, labels))
        if len(set(keys)) < len(keys):
            raise unsupported(
                f"The model has categories of {quote(name)} that differ only in case or outer spaces, which "
                "Breakeven takes as one. Merge them, and train the model again."
            )
        return Feature(name, "category", keys, flag=is_truth_pair(keys)), np.arange(len(keys), dtype=np.float64)
    if own.type == "category" and own.flag:
        return own, np.array([TRUTH[key] for key in own.categories], np.float64)
    present = own.categories or tuple(
        map(key_of, table.columns[name].drop_nulls().unique() if place in foreign.coded else ())
    )
    if own.type == "datetime" or not all(key.isdecimal() and place in foreign.coded for key in present):
        raise unsupported(
            f"The model takes {'codes' if place in foreign.coded else 'numbers'} for {quote(name)}, and its file does "
            "not say what stands for each value in the dataset. Upload the column as the model was given it."
        )
    if place not in foreign.coded:
        return own, None
    split_on = (
        split.codes for tree in foreign.trees for node, split in tree.sets.items() if tree.feature[node] == place
    )
    keys = tuple(sorted({*present, *map(str, set().union(*split_on))}))
    return Feature(name, "category", keys), np.array(keys, np.float64)

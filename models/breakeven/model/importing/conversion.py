"""Converts another library's trees to the stored form."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Floats
from breakeven.model.form import Column, Layer, LookupColumn, Model, Spline, TreeNodes, Trees, ValueColumn
from breakeven.model.importing.binding import BoundFeature
from breakeven.model.importing.foreign import CategorySplit, ForeignModel, ForeignTree, ValueRange
from breakeven.model.importing.lightgbm_text import ZERO_RANGE
from breakeven.model.importing.xgboost_json import float32_range
from breakeven.model.scorer import Scorer

_HALF_STEP = 0.5  # a derived column holds whole numbers, and is cut between two of them


class _DerivedColumn(NamedTuple):
    """What a split needs of a feature, if its plain value will not do.

    The values in `missing_ranges` are missing. With a `category_split` the column is 0 for left and 1 for right.
    """

    feature: int
    category_split: CategorySplit | None
    missing_ranges: tuple[ValueRange, ...]
    missing_right: bool


def convert_model(foreign: ForeignModel, features: Sequence[BoundFeature], missing: Sequence[float]) -> Model:
    """The stored form of a model, with a base learner for each of its margins. Its classes are in the library's order.

    `missing` has the numbers that XGBoost takes as missing values.
    """
    missing_ranges = tuple(float32_range(value) for value in missing if np.isfinite(np.float32(value)))
    converter = _TreeConverter(foreign, features, missing_ranges)
    margin_count = len(foreign.bias)
    trees_by_margin: list[list[TreeNodes]] = [[] for _ in range(margin_count)]
    for tree in foreign.trees:
        trees_by_margin[tree.output].append(converter.convert(tree))

    to_log_odds = np.eye(margin_count)
    if margin_count > 1:  # each later class's margin, less the first's
        to_log_odds = to_log_odds[:, 1:] - to_log_odds[:, :1]
    return Model(
        features=tuple(bound.feature for bound in features),
        columns=tuple(converter.columns),
        members=tuple(Trees.from_nodes(trees) for trees in trees_by_margin),
        stack=Layer(foreign.scale * to_log_odds, foreign.bias @ to_log_odds),
    )


def library_margins(foreign: ForeignModel, model: Model, rows: Floats) -> Floats:
    """The margins (rows, margins) that the converted `model` gives to encoded rows."""
    stack = Layer(foreign.scale * np.eye(len(foreign.bias)), foreign.bias)
    return Scorer(replace(model, stack=stack)).logits(rows)[:, 1:]


class _TreeConverter:
    """Converts foreign trees, and collects the `columns` that they read.

    The first columns are the features, as the library saw them. Then come the derived ones, in order of first use.
    """

    def __init__(
        self, foreign: ForeignModel, features: Sequence[BoundFeature], missing_ranges: tuple[ValueRange, ...]
    ) -> None:
        self._foreign = foreign
        self._features = features
        self._missing_ranges = missing_ranges
        self._derived_indices: dict[_DerivedColumn, int] = {}
        self.columns: list[Column] = []
        for index, bound in enumerate(features):
            if bound.library_codes is None:
                self.columns.append(ValueColumn(index))
            else:
                self.columns.append(LookupColumn(index, np.append(bound.library_codes, np.nan)))

    def convert(self, tree: ForeignTree) -> TreeNodes:
        is_split = tree.left >= 0
        if not np.isin(tree.feature[is_split], range(len(self._features))).all():
            raise ValueError("a split reads no feature")
        needs_derived_column = is_split if self._missing_ranges else is_split & tree.zero_is_missing
        column = tree.feature.copy()
        low = tree.threshold.copy()
        for node in sorted({*tree.category_splits, *np.flatnonzero(needs_derived_column).tolist()}):
            derived = self._derived_column_for(tree, node)
            column[node] = self._index_of(derived)
            if derived.category_split is not None:
                low[node] = _HALF_STEP
            elif self._features[derived.feature].library_codes is None:
                low[node] = np.searchsorted(self._thresholds(derived.feature), low[node], side="right") - _HALF_STEP
        high = np.full(len(low), np.inf)
        return TreeNodes(tree.left, tree.right, column, low, high, tree.missing_right, tree.value)

    def _derived_column_for(self, tree: ForeignTree, node: int) -> _DerivedColumn:
        feature = int(tree.feature[node])
        missing_ranges = (ZERO_RANGE,) if tree.zero_is_missing[node] else self._missing_ranges
        # A lookup can hold NaN, and so one serves for both ways that missing values may go.
        is_number = self._features[feature].library_codes is None
        missing_right = is_number and bool(tree.missing_right[node])
        return _DerivedColumn(feature, tree.category_splits.get(node), missing_ranges, missing_right)

    def _index_of(self, derived: _DerivedColumn) -> int:
        """The index of a derived column, which is added on first use."""
        if derived not in self._derived_indices:
            self._derived_indices[derived] = len(self.columns)
            self.columns.append(self._build_column(derived))
        return self._derived_indices[derived]

    def _build_column(self, derived: _DerivedColumn) -> Column:
        split = derived.category_split
        library_codes = self._features[derived.feature].library_codes
        if library_codes is not None:
            table = library_codes if split is None else split.goes_right(library_codes).astype(np.float64)
            table = _replace_missing(table, library_codes, derived.missing_ranges, np.nan)
            return LookupColumn(derived.feature, np.append(table, np.nan))

        if split is not None:
            codes = np.array(list(split.codes), np.float64)
            return _step_column(derived, np.append(codes, codes + 1), split.goes_right, top=1)
        # The column counts the thresholds below a value, since a spline could not give the value back unrounded.
        thresholds = self._thresholds(derived.feature)
        starts = np.nextafter(thresholds, np.inf)
        return _step_column(derived, starts, thresholds.searchsorted, top=len(thresholds))

    def _thresholds(self, feature: int) -> Floats:
        """A feature's thresholds, and an infinite one at each end for splits that only part missing from present."""
        return np.concatenate([[-np.inf], self._foreign.thresholds.get(feature, []), [np.inf]])


def _step_column(derived: _DerivedColumn, starts: Floats, level_at: Callable[[Floats], object], *, top: int) -> Spline:
    """A step function of a number feature, which changes only at `starts`, and has levels from 0 to `top`.

    A missing value gets the level 0 or `top`, and so goes the same way at every split.
    """
    for missing_range in derived.missing_ranges:
        starts = np.append(starts, [missing_range.low, np.nextafter(missing_range.high, np.inf)])
    starts = np.unique(np.append(starts[np.abs(starts) < np.finfo(np.float64).max], 0.0))
    starts = np.append(np.nextafter(starts[0], -np.inf), starts)

    missing_level = float(top) if derived.missing_right else 0.0
    levels = _replace_missing(np.asarray(level_at(starts), np.float64), starts, derived.missing_ranges, missing_level)
    coefficients = np.column_stack([levels, np.zeros((len(levels), 2))])
    return Spline(derived.feature, np.append(starts, starts[-1]), coefficients, missing_level)


def _replace_missing(results: Floats, values: Floats, missing_ranges: Sequence[ValueRange], by: float) -> Floats:
    """`results`, with `by` for each of `values` that counts as missing."""
    for missing_range in missing_ranges:
        results = np.where(missing_range.holds(values), by, results)
    return results

"""Finds the dataset's column for each of a model's features: by its name, or else by its position and values."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations, islice

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.errors import InvalidInput, clip_all, quote, quote_all
from breakeven.model.form import Feature
from breakeven.model.importing.categories import could_be_codes_of, known_keys
from breakeven.model.importing.foreign import ForeignModel
from breakeven.model.importing.label_fit import LabelledRows
from breakeven.model.importing.options import ImportOptions
from breakeven.model.importing.samples import ColumnSample
from breakeven.tables.spelling import key_of
from breakeven.tables.table import Table

# pandas, LightGBM and XGBoost put these before the position of a column that has no name.
_NUMBERING_PREFIXES = ("", "Column_", "f")
_QUANTILES = np.linspace(0, 1, 101)

# A misfit runs from 0, where nothing speaks against a column, to 1.
_GOOD_MISFIT = 0.25
_BAD_MISFIT = 0.5

_MAX_SWAPS = 200  # every pair of 20 features


def reads_by_name(foreign: ForeignModel, column_names: Collection[str]) -> bool:
    """Whether the model's features have names. Mere numberings count only if the dataset's columns have them too."""
    if foreign.feature_names is None:
        return False
    positions = range(len(foreign.feature_names))
    if all(foreign.feature_names != [f"{prefix}{index}" for index in positions] for prefix in _NUMBERING_PREFIXES):
        return True
    return {key_of(name) for name in foreign.feature_names} <= {key_of(name) for name in column_names}


def match_columns(foreign: ForeignModel, table: Table, candidates: Sequence[str], options: ImportOptions) -> list[str]:
    """The one of `candidates` that each of the model's features reads."""
    if foreign.feature_names is not None and reads_by_name(foreign, candidates):
        return _match_by_name(foreign.feature_names, candidates)

    if len(candidates) == foreign.feature_count:
        if not options.features and options.predictions is None:
            _check_order(_measure_misfits(foreign, table, candidates), candidates)
        return list(candidates)

    if len(candidates) > foreign.feature_count > 0 and not options.features:
        positions = _only_columns_that_fit(_measure_misfits(foreign, table, candidates))
        if positions is not None:
            return [candidates[position] for position in positions]
    raise _features_required(
        f"The model has {foreign.feature_count} features with no names, and there are {len(candidates)} "
        "columns to choose from.",
        {"feature_count": foreign.feature_count, "column_count": len(candidates)},
    )


def ask_about_order(foreign: ForeignModel, features: Sequence[Feature], labelled: LabelledRows) -> InvalidInput | None:
    """The error for two columns with which, in each other's places, the model would predict the labels better.

    This finds a wrong order among columns whose values are alike. The features with the most splits are tried first.
    """
    split_counts = Counter(index for tree in foreign.trees for index in tree.feature[tree.left >= 0].tolist())
    indices = sorted(range(len(features)), key=lambda index: -split_counts[index])
    pairs = (
        sorted([first, second])
        for first, second in combinations(indices, 2)
        if features[first].categories == features[second].categories
    )
    pair = labelled.find_better(list(islice(pairs, _MAX_SWAPS)), _swap_columns)
    if pair is None:
        return None
    first, second = (features[index].name for index in pair)
    return _features_required(
        f"The model's features have no names, and its scores part the classes better with {quote(first)} and "
        f"{quote(second)} in each other's places.",
        {"columns": clip_all([first, second])},
    )


def _swap_columns(rows: Floats, pair: list[int]) -> Floats:
    swapped = rows.copy()
    swapped[:, pair] = rows[:, pair[::-1]]
    return swapped


def _match_by_name(names: list[str], candidates: Sequence[str]) -> list[str]:
    # LightGBM writes a space in a name as an underscore. A column that matches as it stands takes precedence.
    column_by_key = {key_of(name).replace(" ", "_"): name for name in candidates}
    column_by_key |= {key_of(name): name for name in candidates}
    absent = [name for name in names if key_of(name) not in column_by_key]
    if absent:
        raise InvalidInput(
            "absent_feature",
            f"The model reads {quote_all(absent)}, which the dataset lacks. Its columns are {quote_all(candidates)}.",
            parts={"columns": clip_all(absent), "other_columns": clip_all(candidates)},
            at="/dataset",
        )
    return [column_by_key[key_of(name)] for name in names]


def _check_order(misfits: Floats, candidates: Sequence[str]) -> None:
    """Raises InvalidInput if two columns would fit the model far better in each other's places."""
    in_order = np.diag(misfits)
    gain_by_swap = in_order[:, None] + in_order - misfits - misfits.T
    if gain_by_swap.max(initial=0) > _BAD_MISFIT:
        first, second = divmod(int(gain_by_swap.argmax()), len(candidates))
        raise _features_required(
            f"The model's features have no names, and the values of {quote(candidates[first])} and "
            f"{quote(candidates[second])} show that the dataset's columns are in another order.",
            {"columns": clip_all([candidates[first], candidates[second]])},
        )


def _only_columns_that_fit(misfits: Floats) -> list[int] | None:
    """The position of each feature's column, if each fits one of its own well and all the others badly."""
    positions: list[int] = misfits.argmin(axis=1).tolist()
    fits_one_well = misfits.min(axis=1) <= _GOOD_MISFIT
    fits_others_badly = np.count_nonzero(misfits <= _BAD_MISFIT, axis=1) == 1
    if (fits_one_well & fits_others_badly).all() and len(set(positions)) == len(positions):
        return positions
    return None


def _measure_misfits(foreign: ForeignModel, table: Table, candidates: Sequence[str]) -> Floats:
    """How badly each column's values go with what the file tells of each feature, as (features, columns)."""
    samples = [ColumnSample(table.columns[name]) for name in candidates]
    quantiles = np.full((len(samples), len(_QUANTILES)), np.nan)
    for position, sample in enumerate(samples):
        if sample.numbers is not None and len(sample.numbers):
            quantiles[position] = np.quantile(sample.numbers, _QUANTILES, method="nearest")

    def misfits_to(categories: list[object]) -> Floats:
        keys = known_keys(categories)
        return np.array([sample.share_not_among(keys) for sample in samples])

    misfits = np.zeros((foreign.feature_count, len(samples)))
    for index in range(foreign.feature_count):
        if index in foreign.categories_by_feature:
            misfits[index] = misfits_to(foreign.categories_by_feature[index])
        elif index not in foreign.category_bytes:
            misfits[index] = _misfits_as_numbers(foreign, index, quantiles)
    for categories in foreign.unassigned_categories:
        possible = [index for index in range(foreign.feature_count) if could_be_codes_of(foreign, index, categories)]
        misfits[possible] = np.minimum(misfits[possible], misfits_to(categories))
    return misfits


def _misfits_as_numbers(foreign: ForeignModel, index: int, quantiles: Floats) -> Floats:
    """For each column, the worst of three shares. `quantiles` is (columns, quantiles), with NaN for words and times.

    They are the feature's thresholds or codes that lie beyond the column's values, the values that lie beyond the
    training range, and for codes the values that are not whole.
    """
    lowest = quantiles[:, 0]
    highest = quantiles[:, -1]
    shares = [np.where(np.isnan(lowest), 1.0, 0.0)]
    if index in foreign.thresholds:
        thresholds = foreign.thresholds[index]
        inside = np.searchsorted(thresholds, highest) - np.searchsorted(thresholds, lowest)
        shares.append(1 - inside / len(thresholds))
    if foreign.split_codes.get(index):
        codes = np.array(sorted(foreign.split_codes[index]))
        inside = np.searchsorted(codes, highest, side="right") - np.searchsorted(codes, lowest)
        shares.append(1 - inside / len(codes))
        shares.append(np.mean(quantiles != np.floor(quantiles), axis=1))
    if index in foreign.training_ranges:
        shares.append(1 - foreign.training_ranges[index].holds(quantiles).mean(axis=1))
    return np.asarray(np.max(shares, axis=0))


def _features_required(cause: str, parts: dict[str, object]) -> InvalidInput:
    return InvalidInput(
        "features_required",
        cause,
        remedy="List its features in the order of its training, as ?features=a,b,c.",
        parts=parts | {"option": "features"},
        at="/features",
    )

"""Which columns become features."""

import re

import polars as pl

from breakeven._base.arrays import Ints
from breakeven.errors import InvalidInput, quote
from breakeven.model.encode import feature_of
from breakeven.model.form import Feature
from breakeven.tables.table import Table
from breakeven.training.options import TrainingOptions

_UNIQUE_SHARE = 0.95
_TOO_FEW_TO_TELL = 20
_IDENTIFIER_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|number)$|^id[\W_])|[a-z]I[dD]$")


def choose_features(table: Table, rows: Ints, options: TrainingOptions) -> tuple[tuple[Feature, ...], dict[str, str]]:
    """The features, and why each other candidate is left out, going by `rows`. A named column is always kept."""
    is_named = options.features is not None or options.score_column is not None
    features, left_out = [], {}
    for name in options.candidates(table.columns):
        counted = Table({name: table.columns[name][rows]})
        if not is_named and (why := _why_useless(name, counted)):
            left_out[name] = why
        else:
            features.append(feature_of(name, counted))
    if not features:
        raise InvalidInput(
            "no_features",
            f"No column is left to learn from: {_described(left_out)}. Add columns, or name some in features.",
            at="/features",
        )
    return tuple(features), left_out


def left_out_warnings(left_out: dict[str, str]) -> list[str]:
    if not left_out:
        return []
    return [f"Columns left out: {_described(left_out)}. To use one all the same, list it in features."]


def _described(left_out: dict[str, str]) -> str:
    return ", ".join(f"{quote(name)} ({why})" for name, why in left_out.items())


def _why_useless(name: str, table: Table) -> str | None:
    column, kind = table.columns[name], table.type_of(name)
    if column.n_unique() == 1:
        return "constant"
    present = column.drop_nulls()
    if len(present) < _TOO_FEW_TO_TELL or kind == "datetime":
        return None
    distinct = present.unique()
    if kind == "category" and len(distinct) >= max(_TOO_FEW_TO_TELL, len(present) / 2) and _is_prose(distinct):
        return "free text"
    if len(distinct) >= _UNIQUE_SHARE * len(present) and (kind == "category" or _is_serial(name, distinct)):
        return "identifier"
    return None


def _is_prose(distinct: pl.Series) -> bool:
    return bool(distinct.str.count_matches(r"\S+").to_numpy().mean() >= 4)


def _is_serial(name: str, distinct: pl.Series) -> bool:
    """Whole amounts can all differ too, but not while they fill a third of their range."""
    values = distinct.to_numpy()
    is_dense = values.max() <= values.min() + 3 * len(values)
    return bool((values == values.round()).all() and (is_dense or _IDENTIFIER_NAME.search(name)))

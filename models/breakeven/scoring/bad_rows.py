"""Puts the rows that have an error among the results of the others."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from breakeven._base.lazy_imports import pl

ERROR_COLUMN = "error"


def insert_bad_rows(results: pl.DataFrame, errors: Mapping[int, str]) -> pl.DataFrame:
    """`results`, which have an `error` column, with a row of nothing but its error at each of these positions."""
    if not errors:
        return results
    is_good = np.ones(len(results) + len(errors), bool)
    is_good[list(errors)] = False
    index_or_null = pl.Series(np.cumsum(is_good) - 1).set(pl.Series(~is_good), None)
    columns = {name: column.alias("").gather(index_or_null) for name, column in results.to_dict().items()}
    columns[ERROR_COLUMN] = columns[ERROR_COLUMN].scatter(list(errors), list(errors.values()))
    return pl.DataFrame(columns)

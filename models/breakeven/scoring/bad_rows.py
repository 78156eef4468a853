"""Shows, among a table's results, the rows that were not decided: those that have an error, and empty ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from breakeven._base.lazy_imports import pl

ERROR_COLUMN = "error"
WARNING_COLUMN = "warning"  # only a table has it: other formats warn once for the whole request

_GAP_WARNING = "An empty row above this one was left out."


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


def warn_of_gaps(results: pl.DataFrame, gaps: Sequence[int]) -> pl.DataFrame:
    """`results`, with a warning on each of these rows, above which empty ones were left out."""
    if not gaps:
        return results
    follows_gap = pl.Series(np.isin(np.arange(len(results)), gaps))
    warnings = results[WARNING_COLUMN]
    with_gap = (warnings + " ").fill_null("") + _GAP_WARNING
    return results.with_columns(with_gap.zip_with(follows_gap, warnings).alias(WARNING_COLUMN))

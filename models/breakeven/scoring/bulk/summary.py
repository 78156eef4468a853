"""Counts of what came of scoring a table or a set of files."""

from __future__ import annotations

from collections import Counter

import msgspec

from breakeven._base.lazy_imports import pl

_MAX_MESSAGES = 20  # distinct warnings, and distinct notes


class Summary(msgspec.Struct):
    """What came of scoring some rows. `actions` and `warnings` count rows. `notes` say what was left out in reading.

    `resumed_rows` were decided by an earlier run. `rejects` is the file of bad rows, if there are any.
    """

    rows: int = 0
    actions: dict[str, int] = {}
    warnings: dict[str, int] = {}
    notes: list[str] = []
    first_error: str | None = None
    resumed_rows: int = 0
    rejects: str | None = None

    @classmethod
    def from_results(cls, results: pl.DataFrame) -> Summary:
        """Summarises a table of results, in which a row with no action has an `error`."""
        summary = cls(len(results), _count_values(results["action"]), _count_values(results["warning"]))
        bad_rows = results["action"].is_null().arg_true()
        if len(bad_rows) > 0:
            summary.first_error = results["error"][bad_rows[0]]
        return summary

    @property
    def bad_rows(self) -> int:
        """How many rows got no action."""
        return self.rows - sum(self.actions.values())

    def add(self, later: Summary) -> None:
        """Adds the summary of the rows that follow these. Actions and warnings are kept commonest first."""
        self.rows += later.rows
        actions = Counter(self.actions) + Counter(later.actions)
        self.actions = dict(actions.most_common())
        warnings = Counter(self.warnings) + Counter(later.warnings)
        self.warnings = dict(warnings.most_common(_MAX_MESSAGES))
        distinct_notes = list(dict.fromkeys(self.notes + later.notes))
        self.notes = distinct_notes[:_MAX_MESSAGES]
        if not self.first_error:
            self.first_error = later.first_error


def _count_values(column: pl.Series) -> dict[str, int]:
    if column.count() == 0:
        return {}
    return dict(column.drop_nulls().value_counts().rows())

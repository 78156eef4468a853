from __future__ import annotations

from collections import Counter

import msgspec

from breakeven._base.lazy_imports import pl

_MOST_WARNINGS = 20


class Summary(msgspec.Struct):
    """`actions` and `warnings` count rows. `notes` say what was left out in reading.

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
    def of(cls, results: pl.DataFrame) -> Summary:
        """Of a table of results, in which a row with no action has an `error`."""
        actions, warnings = (dict(results[name].drop_nulls().value_counts().rows()) for name in ("action", "warning"))
        bad = results["action"].is_null().arg_true()
        return cls(len(results), actions, warnings, first_error=results["error"][bad[0]] if len(bad) else None)

    @property
    def bad_rows(self) -> int:
        return self.rows - sum(self.actions.values())

    def add(self, later: Summary) -> None:
        self.rows += later.rows
        self.actions = dict((Counter(self.actions) + Counter(later.actions)).most_common())
        self.warnings = dict((Counter(self.warnings) + Counter(later.warnings)).most_common(_MOST_WARNINGS))
        self.notes = [*dict.fromkeys(self.notes + later.notes)][:_MOST_WARNINGS]
        self.first_error = self.first_error or later.first_error

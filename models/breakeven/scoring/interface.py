"""The `score` method, which a policy on a server and a downloaded one have in common."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast, overload

from breakeven._base.lazy_imports import pl
from breakeven._base.progress import Progress, silent
from breakeven._base.python_values import encode_json, ensure_list
from breakeven.errors import InvalidInput, quote
from breakeven.shapes import FileOptions, ScoreAnswer
from breakeven.tables.pandas_index import advising_on_index, with_index_columns
from breakeven.tables.sources import File, TableSource, is_arrow, is_pandas, read_options

if TYPE_CHECKING:
    import pandas as pd

Records = Sequence[Mapping[str, Any]]

REVISION_COLUMN = "revision"

_ON_ERROR = ("fail", "report")
_ON_ERROR_IN_BULK = (*_ON_ERROR, "reject")


class ScoreOptions(FileOptions, total=False):
    """The keyword arguments of `score`. All but `explain` are for tables."""

    explain: bool
    keep: Sequence[str]
    on_error: Literal["fail", "report"]
    progress: Progress


@dataclass(frozen=True, kw_only=True)
class ValidatedOptions:
    """`ScoreOptions`, checked and with their defaults. `file_options` has those that say how to read a file."""

    explain: bool
    keep: list[str]
    on_error: str
    progress: Progress
    file_options: FileOptions

    @classmethod
    def validate(cls, options: Mapping[str, Any], *, bulk: bool = False) -> ValidatedOptions:
        """Checks a caller's options. With `bulk`, `on_error` may also be `reject`."""
        remaining = dict(options)
        explain = bool(remaining.pop("explain", False))
        keep = ensure_list(remaining.pop("keep", ()))
        on_error = remaining.pop("on_error", "fail")
        progress = remaining.pop("progress", silent)
        file_options = cast(FileOptions, remaining)

        read_options(file_options)  # refuses those that are unknown or wrong
        choices = _ON_ERROR_IN_BULK if bulk else _ON_ERROR
        if on_error not in choices:
            raise InvalidInput(
                "invalid_input",
                f"on_error is {quote(on_error)}.",
                remedy=f"Use {' or '.join(choices)}.",
                parts={"option": "on_error", "value": str(on_error)[:200], "choices": list(choices)},
                at="/on_error",
            )
        return cls(explain=explain, keep=keep, on_error=on_error, progress=progress, file_options=file_options)


class ScoringInterface(ABC):
    """Something that scores records. A subclass scores JSON and tables, and `score` converts from and to the rest."""

    @overload
    def score(self, records: pl.DataFrame | File, /, **options: Unpack[ScoreOptions]) -> pl.DataFrame: ...
    @overload
    def score(self, records: Records, /, *, explain: bool = False) -> ScoreAnswer: ...
    @overload
    def score(self, records: pd.DataFrame, /, **options: Unpack[ScoreOptions]) -> pd.DataFrame: ...

    def score(self, records: Any, /, **options: Any) -> Any:
        """The action of least expected cost for each record, in order and all by one revision.

        A pandas frame gets a pandas frame with the same index. A polars frame or a file gets a polars frame,
        and a pyarrow table or batch a pyarrow table. Their columns are the API's, and `revision`.
        A list of dicts gets the API's JSON answer.
        """
        if isinstance(records, Mapping):
            raise InvalidInput("invalid_input", "Put the record in a list: score([record]).")
        if isinstance(records, list | tuple):
            return self._score_records(records, options)

        validated = ValidatedOptions.validate(options)
        with advising_on_index(records):
            results, revision = self._score_table(with_index_columns(records, validated.keep), validated)
        results = with_revision(results, revision)
        if is_arrow(records):
            return results.to_arrow(compat_level=pl.CompatLevel.oldest())
        if is_pandas(records):
            return results.to_pandas().set_axis(records.index)
        return results

    def _score_records(self, records: Records, options: Mapping[str, Any]) -> ScoreAnswer:
        table_options = options.keys() - {"explain"}
        if table_options:
            option = min(table_options)
            raise InvalidInput(
                "invalid_input",
                f"{option} is for tables.",
                remedy="Leave it out, or give a frame.",
                parts={"option": option[:200]},
            )
        body = encode_json({"records": records})
        answer: ScoreAnswer = json.loads(self._score_json(body, explain=bool(options.get("explain"))))
        return answer

    @abstractmethod
    def _score_json(self, body: bytes, *, explain: bool) -> bytes:
        """The JSON answer to the body `{"records": [...]}`."""

    @abstractmethod
    def _score_table(self, rows: TableSource, options: ValidatedOptions, /) -> tuple[pl.DataFrame, int]:
        """The results, and the revision that gave them."""


def with_revision(results: pl.DataFrame, revision: int) -> pl.DataFrame:
    """Fills in the revision column. A replayed decision keeps the revision that first made it."""
    if REVISION_COLUMN in results.columns:
        return results.with_columns(pl.col(REVISION_COLUMN).fill_null(revision))
    return results.with_columns(pl.lit(revision, pl.Int64).alias(REVISION_COLUMN))

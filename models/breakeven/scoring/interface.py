"""`score`, as a policy on a server and a downloaded one both offer it."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from breakeven._base.lazy_imports import pl
from breakeven._base.progress import Progress, silent
from breakeven._base.python_values import ensure_list, json_of
from breakeven.errors import InvalidInput, quote
from breakeven.shapes import FileOptions, ScoreAnswer
from breakeven.tables.sources import File, TableSource, is_arrow, is_pandas, read_options

if TYPE_CHECKING:
    import pandas as pd

Records = Sequence[Mapping[str, Any]]


class ScoreOptions(FileOptions, total=False):
    """All but `explain` are for tables."""

    explain: bool
    keep: Sequence[str]
    on_error: Literal["fail", "report"]
    progress: Progress


@dataclass(frozen=True, kw_only=True)
class ValidatedOptions:
    """`ScoreOptions`, checked."""

    explain: bool
    keep: list[str]
    on_error: str
    progress: Progress
    file: FileOptions

    @classmethod
    def of(cls, options: Mapping[str, Any], *, bulk: bool = False) -> ValidatedOptions:
        rest: Any = dict(options)
        asked = cls(
            explain=bool(rest.pop("explain", False)),
            keep=ensure_list(rest.pop("keep", ())),
            on_error=rest.pop("on_error", "fail"),
            progress=rest.pop("progress", silent),
            file=rest,
        )
        read_options(asked.file)
        if asked.on_error not in (known := ("fail", "report", "reject")[: 2 + bulk]):
            detail = f"on_error is {quote(asked.on_error)}. Use {' or '.join(known)}."
            raise InvalidInput("invalid_input", detail, at="/on_error")
        if any(name.strip().casefold() == "revision" for name in asked.keep):
            detail = 'The results have a column "revision" too. Rename yours to keep it.'
            raise InvalidInput("invalid_input", detail, at="/keep")
        return asked


class Scoring(ABC):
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
            if stated := sorted(options.keys() - {"explain"}):
                raise InvalidInput("invalid_input", f"{stated[0]} is for tables. Leave it out, or give a frame.")
            body = json_of({"records": records})
            return json.loads(self._score_json(body, explain=bool(options.get("explain"))))
        results, revision = self._score_table(records, ValidatedOptions.of(options))
        # A replayed decision has the revision that first made it.
        own = pl.col("revision").fill_null(revision) if "revision" in results.columns else pl.lit(revision, pl.Int64)
        results = results.with_columns(revision=own)
        if is_arrow(records):
            return results.to_arrow(compat_level=pl.CompatLevel.oldest())
        return results.to_pandas().set_axis(records.index) if is_pandas(records) else results

    @abstractmethod
    def _score_json(self, body: bytes, *, explain: bool) -> bytes: ...

    @abstractmethod
    def _score_table(self, rows: TableSource, asked: ValidatedOptions) -> tuple[pl.DataFrame, int]:
        """The results, and the revision that gave them."""

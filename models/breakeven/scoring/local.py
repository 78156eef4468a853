"""A policy as a file, and the object that decides by it in this process."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from breakeven._base.files import FilePath, write_atomically
from breakeven._base.lazy_imports import pl
from breakeven._base.serialisation import digest_of, unpack
from breakeven.decision.check import check_compiled_policy, require
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.model.explain import TYPICAL_VALUES, Explainer
from breakeven.model.form import Model
from breakeven.model.scorer import Scorer
from breakeven.scoring.bulk.summary import Summary
from breakeven.scoring.interface import Scoring, ValidatedOptions
from breakeven.scoring.json_records import JsonBatch, opening_of
from breakeven.scoring.pipeline import Decider
from breakeven.scoring.table_records import TableBatch, TableRequest
from breakeven.shapes import ScoreHead
from breakeven.tables.raw import RawTable
from breakeven.tables.sources import TableSource, raw_table, read_options
from breakeven.tables.write import format_by_name


class PolicyFile(msgspec.Struct, frozen=True, kw_only=True):
    """`head` opens its JSON answers. `digest` is the model's. `warnings` say what only the server does."""

    head: ScoreHead
    summary: str
    warnings: list[str]
    digest: str
    model: Model
    rule: CompiledPolicy
    typical: list[list[float | None]]


class LocalPolicy(Scoring):
    """One revision, which gives the server's answers with no server. Safe to share between threads.

    It stores no decision, never explores, adds nothing to the monitor, and follows no later revision.
    """

    def __init__(self, data: bytes) -> None:
        """`data` is a policy's file. It is checked, and none of it is run."""
        file = unpack(data, PolicyFile)
        self._data, self._head = data, file.head
        scorer = Scorer(file.model)
        require(file.digest == digest_of(file.model), "its model is not the one that it names")
        check_compiled_policy(file.rule, file.model)
        require([*map(len, file.typical)] == [TYPICAL_VALUES] * len(scorer.features), "it lacks typical values")
        self._decider = Decider(scorer, file.rule)
        self._explainer = Explainer(scorer, np.array(file.typical, np.float64))
        self.name, self.revision = file.head["policy"], file.head["revision"]
        self.summary, self.warnings = file.summary, file.warnings
        self.fields = {reader.feature.name: reader.feature.type for reader in self._decider.readers}
        self.absent_is_missing, self.explained_at_once = file.rule.absent_is_missing, self._decider.explained_at_once

    @classmethod
    def load(cls, path: FilePath) -> Self:
        return cls(Path(path).read_bytes())

    def save(self, path: FilePath) -> None:
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        return self._data

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels to another process as its file."""
        return _unpickled, (self._data,)

    def __repr__(self) -> str:
        return f"<LocalPolicy {self.name!r}, revision {self.revision}: {self.summary!r}>"

    def score_files(
        self,
        source: FilePath,
        output: FilePath,
        *,
        rejects: FilePath | None = None,
        dask: str | None = None,
        **options: Any,
    ) -> Summary:
        """Decides a file or a folder of any size into `output`, whose ending names its format.

        `options` are those of `score`, and `on_error` is by default `reject`: bad rows go to `rejects`.
        After an interruption, the same call carries on. `dask` is the address of a Dask scheduler.
        """
        from breakeven.scoring.bulk.files import decided_files

        asked, kind = ValidatedOptions.of({"on_error": "reject"} | options, bulk=True), format_by_name(Path(output))
        places: Any = {"output": Path(output), "rejects": rejects and Path(rejects), "dask": dask}
        with decided_files(self, Path(source), asked, kind=kind, **places) as run:
            return run.summary

    def table_batch(self, table: RawTable, request: TableRequest, *, explain: bool) -> TableBatch:
        return TableBatch(self._decider, table, request, self._explainer if explain else None)

    def _score_json(self, body: bytes, *, explain: bool) -> bytes:
        batch = JsonBatch(self._decider, body, self._explainer if explain else None)
        batch.opening = opening_of(self._head)
        return batch.answer()

    def _score_table(self, rows: TableSource, asked: ValidatedOptions) -> tuple[pl.DataFrame, int]:
        options = replace(read_options(asked.file), reports_bad_rows=asked.on_error == "report")
        request = TableRequest(options=options, keep=asked.keep, report_errors=options.reports_bad_rows)
        results = self.table_batch(raw_table(rows, options), request, explain=asked.explain).frame()
        asked.progress(1.0, "scoring")
        return results, self.revision


@lru_cache(maxsize=4)
def _unpickled(data: bytes) -> LocalPolicy:
    """A worker is sent the same policy with each of its tasks."""
    return LocalPolicy(data)

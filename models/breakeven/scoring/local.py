"""A policy as a file, and the object that decides by it in this process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from breakeven._base.files import FilePath, write_atomically
from breakeven._base.lazy_imports import pl
from breakeven._base.serialisation import digest_of, unpack
from breakeven.decision.check import check_compiled_policy, require_undamaged
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.errors import Notice, read_warnings
from breakeven.model.explain import Explainer
from breakeven.model.form import TYPICAL_VALUES, Model, record_fields
from breakeven.model.scorer import Scorer
from breakeven.scoring.bulk.summary import Summary
from breakeven.scoring.interface import ScoringInterface, ValidatedOptions
from breakeven.scoring.json_records import JsonBatch, encode_answer_prefix
from breakeven.scoring.pipeline import Decider
from breakeven.scoring.table_records import TableBatch, TableRequest
from breakeven.shapes import ScoreHead
from breakeven.tables.raw import RawTable
from breakeven.tables.sources import TableSource, raw_table, read_options
from breakeven.tables.write import format_by_name


class PolicyFile(msgspec.Struct, frozen=True, kw_only=True):
    """What a downloaded policy's file holds. The names and the order of the fields are its stored form."""

    head: ScoreHead  # what its JSON answers start with
    summary: str
    warnings: list[str]  # about what only the server does
    warning_details: list[Notice] = []
    digest: str  # of the model
    model: Model
    rule: CompiledPolicy
    typical: list[list[float | None]]  # each feature's typical values, against which a record is explained


class LocalPolicy(ScoringInterface):
    """One revision, which gives the server's answers with no server. Safe to share between threads.

    It stores no decision, never explores, adds nothing to the monitor, and follows no later revision.
    """

    def __init__(self, data: bytes) -> None:
        """`data` is a policy's file. It is checked, and none of it is run."""
        file = unpack(data, PolicyFile)
        scorer = Scorer(file.model)
        require_undamaged(scorer.history is None, "its model needs a history, which only a server has")
        require_undamaged(file.digest == digest_of(file.model), "its model is not the one that it names")
        check_compiled_policy(file.rule, file.model)
        typical_counts = [len(values) for values in file.typical]
        require_undamaged(typical_counts == [TYPICAL_VALUES] * len(scorer.features), "it lacks typical values")

        self._data = data
        self._head = file.head
        self._decider = Decider(scorer, file.rule)
        self._explainer = Explainer(scorer, np.array(file.typical, np.float64))
        self.name = file.head["policy"]
        self.revision = file.head["revision"]
        self.summary = file.summary
        self.warnings = file.warnings
        self.warning_details = file.warning_details or read_warnings({"warnings": file.warnings})
        self.fields = {
            field.name: field.type for field in record_fields([reader.feature for reader in self._decider.readers])
        }
        self.optional_fields = {reader.feature.name for reader in self._decider.readers if reader.feature.optional}
        self.absent_is_missing = file.rule.absent_is_missing
        self.max_explained_records = self._decider.max_explained_records

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Reads a file that `save` wrote, or that was downloaded from a server."""
        return cls(Path(path).read_bytes())

    def save(self, path: FilePath) -> None:
        """Writes the policy's file, atomically."""
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """The contents of the policy's file."""
        return self._data

    def __reduce__(self) -> tuple[Callable[[bytes], LocalPolicy], tuple[bytes]]:
        """It is pickled as its file."""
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
        from breakeven.scoring.bulk.files import score_to_files  # here, because scoring records needs none of it

        validated = ValidatedOptions.validate({"on_error": "reject"} | options, bulk=True)
        output_path = Path(output)
        with score_to_files(
            self,
            Path(source),
            validated,
            output=output_path,
            kind=format_by_name(output_path),
            rejects=Path(rejects) if rejects else None,
            dask=dask,
        ) as run:
            return run.summary

    def table_batch(self, table: RawTable, request: TableRequest, *, explain: bool) -> TableBatch:
        """Decides a table that has been read already."""
        return TableBatch(self._decider, table, request, self._explainer if explain else None)

    def _score_json(self, body: bytes, *, explain: bool) -> bytes:
        explainer = self._explainer if explain else None
        return JsonBatch(self._decider, body, encode_answer_prefix(self._head), explainer).answer()

    def _score_table(self, rows: TableSource, options: ValidatedOptions, /) -> tuple[pl.DataFrame, int]:
        report_errors = options.on_error == "report"
        reading = replace(
            read_options(options.file_options), needed_fields=tuple(self.fields), reports_bad_rows=report_errors
        )
        request = TableRequest(options=reading, keep=options.keep, report_errors=report_errors)
        results = self.table_batch(raw_table(rows, reading), request, explain=options.explain).frame()
        options.progress(1.0, "scoring")
        return results, self.revision


@lru_cache(maxsize=4)
def _unpickled(data: bytes) -> LocalPolicy:
    """Loads a pickled policy. It is cached, because a worker is sent the same policy with each of its tasks.

    Users' pickles name this function, so it must keep its name.
    """
    return LocalPolicy(data)

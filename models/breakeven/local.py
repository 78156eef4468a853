"""A policy as a file, and the object that decides by it in this process."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from breakeven.answers.records import JsonBatch, opening_of
from breakeven.answers.tables import TableBatch, TableRequest
from breakeven.arrays import digest_of, pack, unpack
from breakeven.decider import Decider
from breakeven.decision.check import check_rule, require
from breakeven.decision.rule import Rule
from breakeven.explain import TYPICAL_VALUES, Explainer
from breakeven.files import Place, write_atomically
from breakeven.frames import pl
from breakeven.given import Rows, raw_table, read_options
from breakeven.scorer.form import Model
from breakeven.scorer.scorer import Scorer
from breakeven.scoring import Asked, Scoring
from breakeven.shapes import ScoreHead


class PolicyFile(msgspec.Struct, frozen=True, kw_only=True):
    """`head` opens its JSON answers. `digest` is the model's. `warnings` say what only the server does."""

    head: ScoreHead
    summary: str
    warnings: list[str]
    digest: str
    model: Model
    rule: Rule
    typical: list[list[float | None]]


class LocalPolicy(Scoring):
    """One revision, which gives the server's answers with no server. Safe to share between threads.

    It stores no decision, never explores, adds nothing to the monitor, and follows no later revision.
    """

    def __init__(self, data: bytes) -> None:
        """`data` is a policy's file. It is checked, and none of it is run."""
        file = self._file = unpack(data, PolicyFile)
        scorer = Scorer(file.model)
        require(file.digest == digest_of(file.model), "its model is not the one that it names")
        check_rule(file.rule, file.model)
        require([*map(len, file.typical)] == [TYPICAL_VALUES] * len(scorer.features), "it lacks typical values")
        self._decider = Decider(scorer, file.rule)
        self._explainer = Explainer(scorer, np.array(file.typical, np.float64))
        self.name, self.revision = file.head["policy"], file.head["revision"]
        self.summary, self.warnings = file.summary, file.warnings

    @classmethod
    def load(cls, path: Place) -> Self:
        return cls(Path(path).read_bytes())

    def save(self, path: Place) -> None:
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        return pack(self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels to another process as its file."""
        return type(self), (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<LocalPolicy {self.name!r}, revision {self.revision}: {self.summary!r}>"

    def _score_json(self, body: bytes, *, explain: bool) -> bytes:
        batch = JsonBatch(self._decider, body, self._explainer if explain else None)
        batch.opening = opening_of(self._file.head)
        return batch.answer()

    def _score_table(self, rows: Rows, asked: Asked) -> tuple[pl.DataFrame, int]:
        options = read_options(asked.file)
        request = TableRequest(options=options, keep=asked.keep, report_errors=asked.on_error == "report")
        explainer = self._explainer if asked.explain else None
        results = TableBatch(self._decider, raw_table(rows, options), request, explainer).frame()
        asked.progress(1.0, "scoring")
        return results, self.revision

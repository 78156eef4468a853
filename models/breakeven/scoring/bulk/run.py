"""One run over a file or a folder. Every part is decided and saved before any result is read back."""

from __future__ import annotations

import hashlib
import io
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from breakeven._base.lazy_imports import pl
from breakeven._base.progress import Progress
from breakeven.errors import BreakevenError, Conflict, InvalidInput, quote, quote_all
from breakeven.scoring.bulk import blocks, parts
from breakeven.scoring.bulk.checkpoints import Checkpoints, open_checkpoints
from breakeven.scoring.bulk.parts import Part, cut_into_parts
from breakeven.scoring.bulk.pool import Pool, open_pool
from breakeven.scoring.bulk.sources import Source, list_sources
from breakeven.scoring.bulk.spellings import Candidate, SpellingCheck, SpellingInDoubt, elect_spellings
from breakeven.scoring.bulk.summary import Summary
from breakeven.scoring.bulk.task import INPUT_FILE, INPUT_ROW, DecidedPart, Task
from breakeven.tables.cells import AmbiguousColumn
from breakeven.tables.spelling import key_of
from breakeven.tables.write import TableFormat, check_fits

_DECIDING_SHARE = 0.9  # of the progress; the rest is writing
_ABSENT_FIELDS_IN_PARTS = 12


class _InputPart(NamedTuple):
    """A part, and the run's progress once it is done."""

    part: Part
    progress: float


class _StartedPart(NamedTuple):
    """A part with its outcome: one that an earlier run saved, or a future."""

    part: Part
    progress: float
    outcome: DecidedPart | Future[DecidedPart]


class _PartStart(NamedTuple):
    """Where a part begins in the input."""

    source: Source
    first_row: int


class Run:
    """Scores the file or folder at `input_path`, for an output in `output_format`."""

    def __init__(self, task: Task, input_path: Path, output_format: TableFormat, progress: Progress) -> None:
        self._task = task
        self._input_path = input_path
        self._output_format = output_format
        self._progress = progress
        self._sources = list_sources(input_path)
        self._is_folder = input_path.is_dir()
        self._forget_parts()

    @contextmanager
    def decide_all(self, checkpoint_folder: Path, dask_address: str | None) -> Iterator[None]:
        """Decides every part. Inside the block `summary` is complete, and the frames can be read."""
        with open_checkpoints(checkpoint_folder, self._fingerprint()) as checkpoints:
            self._checkpoints = checkpoints
            with open_pool(self._sources, dask_address) as pool:
                self._decide_until_spellings_agree(pool, checkpoints)
            if list_sources(self._input_path) != self._sources:
                raise Conflict("input_changed", "The input changed while it was read.", remedy="Run the command again.")
            yield

    def result_frames(self) -> Iterator[pl.DataFrame]:
        """The results in order, as frames that all have the same columns and types."""
        for start, decided in self._read_back():
            for arrow_file in decided.results:
                yield self._to_frame(arrow_file, self._result_schema, start)

    def reject_frames(self) -> Iterator[pl.DataFrame]:
        """The bad rows in order, as frames that all have the same columns and types."""
        for start, decided in self._read_back():
            for arrow_file in decided.rejects:
                yield self._to_frame(arrow_file, self._reject_schema, start)

    def _fingerprint(self) -> str:
        """A digest of all that determines the parts and their results. A run resumes only one that had the same."""
        task = self._task
        settings = (version("breakeven"), parts.PART_ROWS, blocks.BLOCK_BYTES, task.options, task.keep, task.explain)
        description = repr((settings, task.on_error, task.writes_workbook, self._sources))
        return hashlib.sha256(task.policy.to_bytes() + description.encode()).hexdigest()

    def _forget_parts(self) -> None:
        self.summary = Summary()
        self._part_starts: list[_PartStart] = []
        self._result_schema: dict[str, pl.DataType] = {}
        self._reject_schema: dict[str, pl.DataType] = {}

    def _decide_until_spellings_agree(self, pool: Pool, checkpoints: Checkpoints) -> None:
        """Decides all parts. If a column's spelling is in doubt, settles it from the whole input, and starts over."""
        while True:
            options = replace(self._task.options, known_spellings=checkpoints.settled_spellings)
            task = replace(self._task, options=options)
            try:
                self._decide_parts(task, pool, checkpoints)
                return
            except SpellingInDoubt as doubt:
                checkpoints.start_over(checkpoints.settled_spellings | self._settle_spellings(task, pool, doubt))

    def _decide_parts(self, task: Task, pool: Pool, checkpoints: Checkpoints) -> None:
        self._forget_parts()
        rows_so_far: Counter[Source] = Counter()
        spellings = SpellingCheck()
        absent_fields: dict[Source, set[str]] = {}  # those that no part of a source has had so far
        for index, started in enumerate(pool.prefetch(self._start_parts(task, pool, checkpoints))):
            source = started.part.source
            if isinstance(started.outcome, DecidedPart):
                decided = started.outcome
                self.summary.resumed_rows += decided.summary.rows
            else:
                decided = self._wait_for(started.outcome, task, started.part, rows_so_far[source])
                checkpoints.save(index, decided)
            spellings.add(decided.spellings_used)
            self._add_part(decided, _PartStart(source, rows_so_far[source]))
            rows_so_far[source] += decided.summary.rows
            absent_fields[source] = absent_fields.get(source, decided.absent_fields) & decided.absent_fields
            self._progress(started.progress, "scoring")
        for source, names in absent_fields.items():
            with self._naming_file(source):
                _check_absent_fields(names, task)

    def _cut_input(self, task: Task) -> Iterator[_InputPart]:
        total_bytes = max(sum(source.size_bytes for source in self._sources), 1)
        bytes_before = 0
        for source in self._sources:
            with self._naming_file(source):
                for part in cut_into_parts(source, task.options, task.column_selection()):
                    bytes_done = bytes_before + part.end_share * source.size_bytes
                    yield _InputPart(part, _DECIDING_SHARE * bytes_done / total_bytes)
            bytes_before += source.size_bytes

    def _start_parts(self, task: Task, pool: Pool, checkpoints: Checkpoints) -> Iterator[_StartedPart]:
        for index, (part, progress) in enumerate(self._cut_input(task)):
            saved = checkpoints.load(index)
            if saved is None:
                yield _StartedPart(part, progress, pool.start(task.decide, part, task.options))
            else:
                yield _StartedPart(part, progress, saved)

    def _wait_for(self, future: Future[DecidedPart], task: Task, part: Part, rows_before: int) -> DecidedPart:
        try:
            with self._naming_file(part.source):
                try:
                    return future.result()
                except InvalidInput:
                    # Only here is it known where the part starts. Decide it again, for an error with the right rows.
                    return task.decide(part, rows_before)
        except AmbiguousColumn as error:
            raise SpellingInDoubt(key_of(error.column), error) from None

    def _add_part(self, decided: DecidedPart, start: _PartStart) -> None:
        """Adds a part to the summary and the schemas. Refuses as soon as the output's format cannot hold the rows."""
        self._part_starts.append(start)
        self.summary.add(decided.summary)
        output_rows = self.summary.rows
        if self._task.on_error == "reject":
            output_rows -= self.summary.bad_rows
        check_fits(output_rows, self._output_format)
        _widen_schema(self._result_schema, decided.results)
        _widen_schema(self._reject_schema, decided.rejects)

    def _settle_spellings(self, task: Task, pool: Pool, doubt: SpellingInDoubt) -> dict[str, str]:
        """Reads the whole input, and gives the column in doubt the spelling that reads more of its cells.

        It settles every column of dates in the same pass, because they are likely to be in doubt too.
        """
        column_keys = {key_of(name) for name, field_type in task.policy.fields.items() if field_type == "datetime"}
        column_keys.add(doubt.column_key)
        count_votes = partial(task.count_votes, list(column_keys))
        started = ((pool.start(count_votes, part, task.options), progress) for part, progress in self._cut_input(task))
        votes: Counter[Candidate] = Counter()
        for future, progress in pool.prefetch(started):
            votes.update(future.result())
            self._progress(progress, "reading")
        elected = elect_spellings(votes)
        if doubt.column_key not in elected or doubt.column_key in task.options.known_spellings:
            raise doubt.error
        return elected

    def _read_back(self) -> Iterator[tuple[_PartStart, DecidedPart]]:
        """The saved parts in order. Reports the progress of writing them."""
        for index, start in enumerate(self._part_starts):
            decided = self._checkpoints.load(index)
            if decided is None:
                raise Conflict("work_lost", "A finished part was removed or damaged.", remedy="Run the command again.")
            yield start, decided
            self._progress(_DECIDING_SHARE + (1 - _DECIDING_SHARE) * (index + 1) / len(self._part_starts), "writing")

    def _to_frame(self, arrow_file: bytes, schema: dict[str, pl.DataType], start: _PartStart) -> pl.DataFrame:
        """Reads a part's frame into the run's schema, with its rows numbered as in their file."""
        frame = pl.read_ipc(arrow_file)
        saved_columns = frame.to_dict()
        nulls = pl.repeat(None, len(frame), eager=True)
        columns = {name: saved_columns.get(name, nulls).alias("").cast(dtype) for name, dtype in schema.items()}
        if self._task.on_error == "reject":
            columns[INPUT_ROW] += start.first_row
            if self._is_folder:
                columns = {INPUT_FILE: pl.repeat(start.source.name, len(frame), eager=True)} | columns
        return pl.DataFrame(columns)

    @contextmanager
    def _naming_file(self, source: Source) -> Iterator[None]:
        """Makes an error in the block say which of a folder's files it is about."""
        try:
            yield
        except BreakevenError as error:
            if self._is_folder:
                error.cause = f"In {quote(source.name, width=200)}: {error.cause}"
                error.parts["file"] = source.name[:200]
            raise


def _check_absent_fields(names: set[str], task: Task) -> None:
    """Refuses a file in which no record has these fields, unless the policy takes them for missing.

    Even then, the file must have every column that is to be kept, and at least one that the policy reads.
    """
    if not names:
        return
    lacks_kept_column = not names.isdisjoint(task.keep)
    lacks_every_field = names.issuperset(task.policy.fields)
    may_be_absent = task.policy.absent_is_missing or names <= task.policy.optional_fields
    if may_be_absent and not lacks_kept_column and not lacks_every_field:
        return
    absent = sorted(names)
    raise InvalidInput(
        "absent_feature",
        f"No record has {quote_all(absent)}.",
        remedy="Add each.",
        parts={"columns": [name[:200] for name in absent[:_ABSENT_FIELDS_IN_PARTS]]},
    )


def _widen_schema(schema: dict[str, pl.DataType], arrow_files: list[bytes]) -> None:
    """Changes `schema`, so that it holds the columns of these files too."""
    for arrow_file in arrow_files:
        for name, dtype in pl.read_ipc_schema(io.BytesIO(arrow_file)).items():
            schema[name] = _common_type(schema.get(name, dtype), dtype)


def _common_type(first: pl.DataType, second: pl.DataType) -> pl.DataType:
    """A type for a kept column whose type differs between files. No value is rounded."""
    if first == second or second == pl.Null:
        return first
    if first == pl.Null:
        return second
    if first.is_signed_integer() and second.is_signed_integer():
        return pl.Int64()
    if first.is_float() and second.is_float():
        return pl.Float64()
    return pl.String()

"""One run: every part is decided and kept, and only then are the results read back in order."""

from __future__ import annotations

import hashlib
import io
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from breakeven._base.lazy_imports import pl
from breakeven._base.progress import Progress
from breakeven.errors import BreakevenError, Conflict, InvalidInput, quote, quote_all
from breakeven.scoring.bulk import parts, text
from breakeven.scoring.bulk.deciding import INPUT_FILE, INPUT_ROW, DecidedPart, Task
from breakeven.scoring.bulk.parts import Part, Source, parts_of, sources_in
from breakeven.scoring.bulk.pool import Pool, pool_for
from breakeven.scoring.bulk.summary import Summary
from breakeven.scoring.bulk.work import Work, working_in
from breakeven.tables.cells import Ambiguous
from breakeven.tables.spelling import key_of
from breakeven.tables.write import TableFormat, check_fits

_DECIDING = 0.9  # of the progress; the rest is writing


class _Unsettled(Exception):
    """A part alone does not show how a column is spelled, or two parts show different things."""

    def __init__(self, column: str, refusal: InvalidInput) -> None:
        self.column, self.refusal = column, refusal


class Run:
    def __init__(self, task: Task, place: Path, kind: TableFormat, progress: Progress) -> None:
        self._task, self._place, self._kind, self._progress = task, place, kind, progress
        self._sources, self._is_folder = sources_in(place), place.is_dir()
        self.summary = Summary()
        self._starts: list[tuple[Source, int]] = []  # of each part: its source, and its first row there
        self._types: dict[str, dict[str, Any]] = {}

    @contextmanager
    def finished(self, folder: Path, dask: str | None) -> Iterator[None]:
        """Inside the block, `frames` can be read."""
        with working_in(folder, self._fingerprint()) as self._work:
            with pool_for(self._sources, dask) as pool:
                while True:
                    task = replace(self._task, options=replace(self._task.options, settled=self._work.settled))
                    try:
                        self._decide_all(task, pool, self._work)
                        break
                    except _Unsettled as doubt:
                        self._work.start_over(self._work.settled | self._settled(task, pool, doubt))
            if sources_in(self._place) != self._sources:
                raise Conflict("input_changed", "The input changed while it was read. Run the command again.")
            yield

    def frames(self, which: str = "results") -> Iterator[pl.DataFrame]:
        """`results` or `rejects`, all with the same columns and types."""
        for number, (source, first) in enumerate(self._starts):
            if (decided := self._work.load(number)) is None:
                raise Conflict("work_lost", "A finished part was removed or damaged. Run the command again.")
            for frame in map(pl.read_ipc, getattr(decided, which)):
                own, nulls = frame.to_dict(), pl.repeat(None, len(frame), eager=True)
                columns = {name: own.get(name, nulls).alias("").cast(kind) for name, kind in self._types[which].items()}
                if self._task.on_error == "reject":
                    columns[INPUT_ROW] += first
                    if self._is_folder:
                        columns = {INPUT_FILE: pl.repeat(source.name, len(frame), eager=True)} | columns
                yield pl.DataFrame(columns)
            self._progress(_DECIDING + (1 - _DECIDING) * (number + 1) / len(self._starts), "writing")

    def _fingerprint(self) -> str:
        task = self._task
        asked = version("breakeven"), parts.PART_ROWS, text.BLOCK_BYTES, task.options, task.keep, task.explain
        return hashlib.sha256(task.policy.to_bytes() + repr((asked, task.on_error, self._sources)).encode()).hexdigest()

    def _parts(self, task: Task, stage: str) -> Iterator[tuple[Part, Callable[[], None]]]:
        """Each with the function that reports it as done."""
        keeps_all, total, before = "*" in task.keep, max(sum(each.size for each in self._sources), 1), 0
        for source in self._sources:
            with self._naming(source):
                columns, kept = (None, None) if keeps_all else (task.needed(), len(task.keep))
                for part in parts_of(source, task.options, columns=columns, kept=kept):
                    yield part, partial(self._progress, _DECIDING * (before + part.share * source.size) / total, stage)
            before += source.size

    def _decide_all(self, task: Task, pool: Pool, work: Work) -> None:
        def started() -> Iterator[tuple[Part, Callable[[], None], DecidedPart | Callable[[], DecidedPart]]]:
            for number, (part, report) in enumerate(self._parts(task, "scoring")):
                yield part, report, work.load(number) or pool.start(task.decide, part, task.options)

        self.summary, self._starts, self._types = Summary(), [], {"results": {}, "rejects": {}}
        rows: Counter[Source] = Counter()
        used: dict[tuple[str, str], str] = {}
        absent: dict[Source, set[str]] = {}
        for number, (part, report, decided) in enumerate(pool.ahead(started())):
            if isinstance(decided, DecidedPart):
                self.summary.resumed_rows += decided.summary.rows
            else:
                work.save(number, decided := self._waited(decided, task, part, rows[part.source]))
            _check_alike(used, decided.used)
            self._starts.append((part.source, rows[part.source]))
            rows[part.source] += decided.summary.rows
            absent[part.source] = absent.get(part.source, decided.absent) & decided.absent
            self._take(decided)
            report()
        for source, names in absent.items():
            if names and (not task.policy.absent_is_missing or names & {*task.keep} or names >= {*task.policy.fields}):
                with self._naming(source):
                    raise InvalidInput("absent_feature", f"No record has {quote_all(sorted(names))}. Add each.")

    def _take(self, decided: DecidedPart) -> None:
        self.summary.add(decided.summary)
        check_fits(self.summary.rows - self.summary.bad_rows * (self._task.on_error == "reject"), self._kind)
        for which, types in self._types.items():
            for data in getattr(decided, which):
                for name, kind in pl.read_ipc_schema(io.BytesIO(data)).items():
                    types[name] = _common_type(types.get(name, kind), kind)

    def _waited(self, result: Callable[[], DecidedPart], task: Task, part: Part, rows_before: int) -> DecidedPart:
        try:
            with self._naming(part.source):
                try:
                    return result()
                except InvalidInput:  # again, now that it is known where the part starts, for the error's row numbers
                    return task.decide(part, rows_before)
        except Ambiguous as refusal:
            raise _Unsettled(key_of(refusal.column), refusal) from None

    def _settled(self, task: Task, pool: Pool, doubt: _Unsettled) -> dict[str, str]:
        """As for a whole column: the spelling that reads more cells. Other dates are likely to be in doubt too."""
        dates = [key_of(name) for name, kind in task.policy.fields.items() if kind == "datetime"]
        count = partial(task.votes, [*{doubt.column, *dates}])
        votes: dict[str, Counter[str]] = defaultdict(Counter)
        started = ((pool.start(count, part, task.options), report) for part, report in self._parts(task, "reading"))
        for result, report in pool.ahead(started):
            for (column, spelling), cells in result().items():
                votes[column][spelling] += cells
            report()
        settled = {column: own.most_common(1)[0][0] for column, own in votes.items() if len(set(own.values())) > 1}
        if doubt.column not in settled or doubt.column in task.options.settled:
            raise doubt.refusal
        return settled

    @contextmanager
    def _naming(self, source: Source) -> Iterator[None]:
        try:
            yield
        except BreakevenError as error:
            if self._is_folder:
                error.cause = f"In {quote(source.name, width=200)}: {error.cause}"
            raise


def _check_alike(used: dict[tuple[str, str], str], more: set[tuple[str, str, str]]) -> None:
    for column, aspect, value in sorted(more):
        if (first := used.setdefault((column, aspect), value)) == value:
            continue
        found = f"Column {quote(column)} has {quote(first)} in some rows and {quote(value)} in later ones as its"
        if aspect == "unit":
            raise InvalidInput("mixed_units", f"{found} unit. Write the whole column in one unit.")
        what, option = ("decimal mark", "decimal") if value in ".," else ("date order", "date_order")
        raise _Unsettled(column, InvalidInput("mixed_column", f"{found} {what}. Name the right one with ?{option}=."))


def _common_type(one: Any, other: Any) -> Any:
    """For a kept column whose type differs between files. No value is rounded."""
    if one == other or pl.Null in (one, other):
        return other if one == pl.Null else one
    if one.is_signed_integer() and other.is_signed_integer():
        return pl.Int64
    return pl.Float64 if one.is_float() and other.is_float() else pl.String

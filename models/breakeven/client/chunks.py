"""Scoring a table of any length: Arrow, a chunk at a time, all by one revision."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from breakeven._base.lazy_imports import pl
from breakeven.client.transport import Transport
from breakeven.errors import BreakevenError, Conflict, Fault, Forbidden, TooLarge
from breakeven.scoring.interface import ValidatedOptions
from breakeven.tables.cells import Cells
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.sources import TableSource, content_of, raw_table, read_options
from breakeven.tables.write import write_table

CHUNK_ROWS = 2**15  # faster than twice or half as many, with two in flight
CHUNK_CELLS = 2**20
WHOLE_FILE_BYTES = 2**20

_ARROW = {"Content-Type": "application/vnd.apache.arrow.stream"}


class TableScoring:
    """One call. `describe` gives the live revision, and the type of each field that it reads."""

    def __init__(
        self,
        transport: Transport,
        path: str,
        asked: ValidatedOptions,
        describe: Callable[[], tuple[int, Mapping[str, str]]],
    ) -> None:
        self._transport, self._path, self._asked, self._describe = transport, path, asked, describe
        self._query: dict[str, Any] = {"explain": asked.explain, "on_error": asked.on_error, **asked.file}
        self._options = read_options(asked.file)
        self._revision: int | None = None
        self._types: Mapping[str, str] | None = None
        self._most_rows = CHUNK_ROWS

    def run(self, rows: TableSource) -> tuple[pl.DataFrame, int]:
        self._asked.progress(0.0, "reading")
        results, content = None, content_of(rows)
        if content is not None and len(content) <= WHOLE_FILE_BYTES:
            with suppress(TooLarge):
                results = self._sent(content, first=0)
        if results is None and content is not None and content.startswith(b"PAR1"):
            results = self._as_it_is_read(content)
        if results is None:
            results = self._after_reading(raw_table(rows if content is None else content, self._options))
        self._asked.progress(1.0, "scoring")
        assert self._revision is not None
        return results, self._revision

    def _as_it_is_read(self, parquet: bytes) -> pl.DataFrame | None:
        """None if the file has to be read whole."""
        from breakeven.tables.binary import read_parquet_in_parts

        rows, tables = read_parquet_in_parts(parquet, self._options)
        if (first := next(tables, None)) is None or self._unsettled(first):
            return None
        return self._in_chunks(chain([first], tables), rows)

    def _after_reading(self, table: RawTable) -> pl.DataFrame:
        """Text is read by whole columns, because a chunk may not show its decimal mark or date order.

        A cell that cannot be read stays as it is, for the server to point at.
        """
        cells, columns = Cells(table, self._options), dict(table.columns)
        if not table.typed or table.rows > self._size_for(table):
            for name, kind in self._unsettled(table).items():
                values, bad = cells.numbers(name) if kind == "number" else cells.times(name)
                columns[name] = columns[name].zip_with(pl.Series(bad), _spelled(values)) if bad.any() else values
                self._query |= {"decimal": "point", "date_order": None}
        results = self._in_chunks([replace(table, columns=columns)], table.rows)
        kept = filter(None, (find_column(name, table.columns) for name in self._asked.keep))
        return pl.DataFrame(results.to_dict() | {name: table.columns[name] for name in kept})

    def _unsettled(self, table: RawTable) -> dict[str, str]:
        """The columns of text that the policy reads as numbers or times."""
        texts = [name for name, column in table.columns.items() if column.dtype == pl.String]
        if texts and self._types is None:
            try:
                self._revision, self._types = self._describe()
            except Forbidden as error:
                if not table.typed:
                    detail = f"{error.detail} A large text file is read by the model's types; or else send Parquet."
                    raise Forbidden(error.code, detail) from None
                self._types = {}
        read = ((find_column(field, texts), kind) for field, kind in (self._types or {}).items() if kind != "category")
        return {name: kind for name, kind in read if name is not None}

    def _size_for(self, table: RawTable) -> int:
        return max(min(self._most_rows, CHUNK_CELLS // max(len(table.columns), 1)), 1)

    def _in_chunks(self, tables: Iterable[RawTable], rows: int) -> pl.DataFrame:
        """The next chunk is prepared while the server works, and a second is on its way so that it never waits.

        Decisions that are stored go one request at a time: in order, and none after a failure.
        """
        parts: list[pl.DataFrame] = []
        waiting: deque[Future[pl.DataFrame]] = deque()

        def collect() -> None:
            parts.append(waiting.popleft().result())
            self._asked.progress(sum(map(len, parts)) / max(rows, 1), "scoring")

        first = 0
        with ThreadPoolExecutor(2) as threads:
            for chunk in self._chunks(tables):
                body = write_table(chunk, "arrow")
                if len(waiting) >= (2 if parts and "stored" not in parts[0].columns else 1):
                    collect()
                waiting.append(threads.submit(self._decided, chunk, body, first=first))
                first += len(chunk)
            while waiting:
                collect()
        return pl.concat(parts)

    def _chunks(self, tables: Iterable[RawTable]) -> Iterator[pl.DataFrame]:
        for table in tables:
            frame = pl.DataFrame(table.columns)
            yield from frame.iter_slices(self._size_for(table)) if len(frame) else [frame]

    def _decided(self, chunk: pl.DataFrame, body: bytes | None, *, first: int) -> pl.DataFrame:
        """A chunk that the server finds too large, and so decides none of, goes again in halves."""
        half = (len(chunk) + 1) // 2
        if len(chunk) <= self._most_rows:
            try:
                return self._sent(body or write_table(chunk, "arrow"), first=first)
            except TooLarge:
                if len(chunk) < 2:
                    raise
                self._most_rows = half
        return pl.concat([self._decided(chunk[at : at + half], None, first=first + at) for at in (0, half)])

    def _sent(self, body: bytes, *, first: int) -> pl.DataFrame:
        """The server tells the body's format from its first bytes, and answers in the one that is named."""
        query = self._query | {"keep": self._asked.keep}
        try:
            response = self._transport.send(
                "POST", self._path, body, query=query, headers=_ARROW, refusals_repeatable=True
            )
        except BreakevenError as error:
            raise _counted_from(first, error) from None
        if not (stated := response.headers.get("Breakeven-Revision", "")).isdecimal():
            raise self._transport.not_breakeven(response)
        if self._revision not in (None, int(stated)):
            raise Conflict(
                "revision_changed",
                f"The policy went from revision {self._revision} to {stated} at record {first:,}, and one call's "
                "results are all by one revision. Score again, or download the policy and score with that.",
            )
        self._revision = int(stated)
        return pl.read_ipc_stream(response.content)


def _spelled(values: pl.Series) -> pl.Series:
    return values.cast(pl.String) if values.dtype.is_float() else values.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")


def _counted_from(first: int, error: BreakevenError) -> BreakevenError:
    """The error of a chunk, with its records numbered as in the whole table."""
    if not first:
        return error
    faults: list[Fault] = []
    detail = error.detail
    for fault in error.faults:
        _, top, number, *rest = [*fault.pointer.split("/"), "", ""]
        if top == "records" and number.isdecimal():
            fault = Fault("/".join(["", top, str(first + int(number)), *rest[:-2]]), fault.detail)
            if not faults:
                detail = detail.replace(f"Record {number}:", f"Record {first + int(number)}:", 1)
        faults.append(fault)
    return type(error)(error.code, f"{detail} Records before {first:,} were decided.", faults=faults)

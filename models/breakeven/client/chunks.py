"""Scores a table of any length on a server: as Arrow, a chunk at a time, and all by one revision.

A policy with history gets its chunks one after another and in time order, so the results are those of one request.
"""

from __future__ import annotations

import os
import urllib.parse
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import httpx2
import numpy as np

from breakeven._base.arrays import Ints
from breakeven._base.lazy_imports import pl
from breakeven.client.chunk_errors import (
    restate_for_file,
    restate_for_unsorted_table,
    restate_for_whole_table,
    shift_fault,
    with_decided_records,
)
from breakeven.client.csv_file import CsvFile
from breakeven.client.text_columns import (
    UNKNOWN_FIELDS,
    LiveFields,
    ParsedTable,
    parse_text_columns,
    text_columns_to_parse,
)
from breakeven.client.time_order import is_in_time_order, order_by_time
from breakeven.client.transport import Transport
from breakeven.errors import BreakevenError, Conflict, Fault, Forbidden, InvalidInput, TooLarge, pointer
from breakeven.scoring.bad_rows import insert_bad_rows, warn_of_gaps
from breakeven.scoring.bulk.parts import is_large_csv
from breakeven.scoring.interface import ValidatedOptions
from breakeven.scoring.kept_columns import kept_column, names_to_keep
from breakeven.tables.raw import RawTable, invalid_rows
from breakeven.tables.sources import TableSource, raw_table, read_file_content, read_options
from breakeven.tables.write import TableFormat, write_table

CHUNK_ROWS = 2**15  # faster than twice or half as many, with two in flight
CHUNK_CELLS = 2**20  # a wide table gets fewer rows in a chunk
WHOLE_FILE_BYTES = 2**20  # a file up to this size is sent as it is, for the server to read

_MAX_IN_FLIGHT = 2
_PARQUET_MAGIC = b"PAR1"
# The server tells a body's format from its first bytes, and answers in the format that this header names.
_ARROW_HEADERS = {"Content-Type": "application/vnd.apache.arrow.stream"}


@dataclass(frozen=True, kw_only=True)
class _Chunk:
    """The rows of one request. `table` has them as they were read, and `frame` as they are sent."""

    table: RawTable
    frame: pl.DataFrame  # without the rows that have `errors`
    errors: dict[int, str]  # by row: what was found wrong with it here
    first_record: int
    progress: float  # the share of the input that is done with it


class ChunkedScoring:
    """The state of one call to `score` with a table, whose results are meant for a file in `output_format`.

    `fetch_fields` is called only if the table has text, and not again once it has answered.
    """

    def __init__(
        self,
        transport: Transport,
        path: str,
        options: ValidatedOptions,
        fetch_fields: Callable[[], LiveFields],
        output_format: TableFormat = "arrow",
    ) -> None:
        self._transport = transport
        self._path = path
        self._options = options
        self._fetch_fields = fetch_fields
        self._output_format = output_format
        self._reports_errors = options.on_error == "report"
        self._read_options = replace(read_options(options.file_options), reports_bad_rows=self._reports_errors)
        self._query: dict[str, Any] = {
            "explain": options.explain,
            "on_error": options.on_error,
            **options.file_options,
            "keep": options.keep,
        }
        self._revision: int | None = None  # the first that the server named; every chunk must be decided by it
        self._fields: LiveFields | None = None
        self._max_chunk_rows = CHUNK_ROWS  # lowered when the server finds a chunk too large
        self._may_split = False  # whether it is known in what order the rows must go
        self._time_field: str | None = None  # by which the policy's history orders records, if it has one
        self._order: Ints | None = None  # the table's rows as they are sent, where those were sorted

    @property
    def revision(self) -> int:
        """The revision that decides the rows. It is known once there are results."""
        assert self._revision is not None
        return self._revision

    def frames(self, rows: TableSource) -> Iterator[pl.DataFrame]:
        """Score `rows`, and yield a result for each, in order. Of a large CSV file, only a few blocks are in memory."""
        self._options.progress(0.0, "reading")
        yield from self._score(rows)
        self._options.progress(1.0, "scoring")

    def _score(self, rows: TableSource) -> Iterable[pl.DataFrame]:
        """Score `rows` in the quickest way that suits them."""
        if isinstance(rows, str | os.PathLike) and self._should_read_in_blocks(Path(rows)):
            return self._score_large_csv(Path(rows))
        file_content = read_file_content(rows)
        if file_content is None:
            return self._score_whole_table(raw_table(rows, self._read_options))
        if len(file_content) <= WHOLE_FILE_BYTES:
            with suppress(TooLarge):
                return [self._score_small_file(file_content)]
        if file_content.startswith(_PARQUET_MAGIC):
            results = self._score_parquet_while_reading(file_content)
            if results is not None:
                return [results]
        return self._score_whole_table(raw_table(file_content, self._read_options))

    def _should_read_in_blocks(self, path: Path) -> bool:
        """A small gzipped file may be large CSV. With a key that may only score, it is still sent as it is."""
        if not is_large_csv(path, self._read_options):
            return False
        return path.stat().st_size > WHOLE_FILE_BYTES or self._get_fields(are_needed=False) is not UNKNOWN_FIELDS

    def _score_large_csv(self, path: Path) -> Iterable[pl.DataFrame]:
        """Send a file as its blocks are read. For history, it is read once before, and sorted in memory if need be."""
        fields = self._get_fields(are_needed=True)
        file = CsvFile(path, self._read_options, self._options.keep, fields)
        later_tables = file.tables()
        first_table = next(later_tables)
        tables = chain([first_table], later_tables)
        time_field = self._ask_time_field(first_table[0])
        if time_field is None:
            return self._score_in_chunks(tables)
        if is_in_time_order((parsed for parsed, _ in tables), time_field, fields):
            return self._score_in_chunks(file.tables())
        return self._score_whole_table(raw_table(path, self._read_options))

    def _score_small_file(self, content: bytes) -> pl.DataFrame:
        """Send a file as it is. Arrow cannot bring back the types of a workbook's cells, so those are read here."""
        results = self._send(content, first_record=0)
        if self._output_format == "xlsx" and self._options.keep:
            return self._with_kept_columns(results, raw_table(content, self._read_options))
        return results

    def _score_parquet_while_reading(self, content: bytes) -> pl.DataFrame | None:
        """Send each part of a Parquet file as it is read. Return None, with nothing sent, if it must be read whole."""
        from breakeven.tables.binary import read_parquet_in_parts

        total_rows, tables = read_parquet_in_parts(content, self._read_options)
        first_table = next(tables, None)
        if first_table is None or text_columns_to_parse(first_table, self._fields_for(first_table)):
            return None
        if self._ask_time_field(ParsedTable(first_table, first_table.columns)) is not None:
            return None

        def with_progress() -> Iterator[tuple[ParsedTable, float]]:
            rows_read = 0
            for table in chain([first_table], tables):
                rows_read += table.rows
                yield ParsedTable(table, table.columns), rows_read / max(total_rows, 1)

        # A kept decimal of many digits may be whole in one part.
        return pl.concat(self._score_in_chunks(with_progress()), how="vertical_relaxed")

    def _score_whole_table(self, table: RawTable) -> Iterable[pl.DataFrame]:
        """Score a table that is all in memory."""
        parsed = ParsedTable(table, table.columns)
        if not table.typed or table.rows > self._chunk_rows(table):
            parsed = parse_text_columns(table, self._fields_for(table), self._read_options)
        if table.rows <= self._chunk_rows(table):
            try:
                return list(self._score_in_chunks([(parsed, 1.0)]))
            except TooLarge:
                if table.rows <= self._chunk_rows(table) or self._may_split:
                    raise
                return self._score_whole_table(table)  # in the smaller chunks that the server takes
        time_field = self._ask_time_field(parsed)
        if time_field is None:
            return self._score_in_chunks([(parsed, 1.0)])
        return [self._score_in_time_order(parsed, time_field)]

    def _ask_time_field(self, parsed: ParsedTable) -> str | None:
        """The field by which the policy's history orders records. Any key that scores learns it by sending no rows."""
        if not self._may_split:
            response = self._post(write_table(pl.DataFrame(parsed.columns).clear(), "arrow"), first_record=0)
            self._time_field = urllib.parse.unquote(response.headers.get("Breakeven-Time-Field", "")) or None
            self._may_split = True
        return self._time_field

    def _score_in_time_order(self, parsed: ParsedTable, time_field: str) -> pl.DataFrame:
        """Send a table's rows earliest first, a chunk at a time, and return the results in the table's order."""
        table = parsed.table
        if parsed.is_respelt:
            self._query["decimal"] = "point"
        errors = self._find_errors(parsed, 0)
        order = order_by_time(parsed, time_field, self._fields or UNKNOWN_FIELDS)
        self._order = order = order[~np.isin(order, list(errors))]
        frame = pl.DataFrame(parsed.columns)
        chunk_rows = self._chunk_rows(table)
        parts = []
        for start in range(0, max(len(order), 1), chunk_rows):
            self._options.progress(start / table.rows, "scoring")
            try:
                parts.append(self._score_chunk(frame[order[start : start + chunk_rows]], first_record=start))
            except InvalidInput as error:
                raise restate_for_file(error, table, first_record=0) from None
        return self._complete(pl.concat(parts, how="vertical_relaxed")[np.argsort(order)], table, errors)

    def _fields_for(self, table: RawTable) -> LiveFields:
        """The fields that the policy reads, if the table has any text that they would explain."""
        if all(column.dtype != pl.String for column in table.columns.values()):
            return UNKNOWN_FIELDS
        return self._get_fields(are_needed=not table.typed)

    def _get_fields(self, *, are_needed: bool) -> LiveFields:
        """The fields that the policy reads, fetched on first use.

        A key that may only score cannot fetch them. A typed table can do without, and the server then parses any text
        in it chunk by chunk.
        """
        if self._fields is None:
            try:
                self._fields = self._fetch_fields()
            except Forbidden as error:
                if not are_needed:
                    return UNKNOWN_FIELDS
                advice = "A large text file is read by the model's types; or else send Parquet."
                remedy = f"{error.remedy} {advice}".lstrip()
                raise Forbidden(error.code, error.cause, remedy=remedy, parts=error.parts) from None
            self._revision = self._fields.revision
        return self._fields

    def _chunk_rows(self, table: RawTable) -> int:
        """How many of the table's rows go in one request."""
        rows_within_cell_limit = CHUNK_CELLS // max(len(table.columns), 1)
        return max(min(self._max_chunk_rows, rows_within_cell_limit), 1)

    def _split_into_chunks(self, tables: Iterable[tuple[ParsedTable, float]]) -> Iterator[_Chunk]:
        """Cut up tables, each given with the share of the input that ends with it."""
        records_before = 0
        share_before = 0.0
        for parsed, share in tables:
            if parsed.is_respelt:
                self._query["decimal"] = "point"
            table = parsed.table
            errors = self._find_errors(parsed, records_before)
            frame = pl.DataFrame(parsed.columns)
            chunk_rows = self._chunk_rows(table)
            for start in range(0, max(table.rows, 1), chunk_rows):  # no rows are sent too, for the results' columns
                stop = min(start + chunk_rows, table.rows)
                chunk_errors = (
                    {row - start: errors[row] for row in range(start, stop) if row in errors} if errors else {}
                )
                yield _Chunk(
                    table=table.part(start, stop),
                    frame=_without_rows(frame[start:stop], list(chunk_errors)),
                    errors=chunk_errors,
                    first_record=records_before + start,
                    progress=share_before + (share - share_before) * stop / max(table.rows, 1),
                )
            records_before += table.rows
            share_before = share

    def _find_errors(self, parsed: ParsedTable, records_before: int) -> dict[int, str]:
        """By row, the errors that the server would not see. Unless errors are reported, they are raised."""
        malformed = {row: Fault(pointer("records", row), detail) for row, detail in parsed.table.faults.items()}
        faults = parsed.failed_cells | malformed
        if faults and not self._reports_errors:
            raise invalid_rows(parsed.table, {row: shift_fault(fault, records_before) for row, fault in faults.items()})
        return {row: fault.detail for row, fault in faults.items()}

    def _score_in_chunks(self, tables: Iterable[tuple[ParsedTable, float]]) -> Iterator[pl.DataFrame]:
        """Send the tables chunk by chunk, and yield the results in order.

        The next chunk is read while the server works, and a second is on its way so that the server never waits.
        Decisions that are stored go one request at a time, so that they are stored in order and none after a failure.
        Only the first results show whether the policy stores them.
        """
        in_flight: deque[tuple[_Chunk, Future[pl.DataFrame]]] = deque()
        allowed_in_flight = 1
        chunks = self._split_into_chunks(tables)
        records_sent = 0
        with ThreadPoolExecutor(_MAX_IN_FLIGHT) as threads:
            while True:
                try:
                    chunk = next(chunks, None)
                except BreakevenError as error:
                    for sent_chunk, future in in_flight:  # an error in earlier rows comes first
                        self._collect(sent_chunk, future)
                    raise with_decided_records(error, records_sent) from None
                if chunk is None:
                    break
                body = write_table(chunk.frame, "arrow")
                oldest = self._collect(*in_flight.popleft()) if len(in_flight) >= allowed_in_flight else None
                future = threads.submit(self._score_chunk, chunk.frame, body, first_record=chunk.first_record)
                in_flight.append((chunk, future))
                records_sent += chunk.table.rows
                if oldest is not None:
                    allowed_in_flight = 1 if "stored" in oldest.columns else _MAX_IN_FLIGHT
                    yield oldest
            while in_flight:
                yield self._collect(*in_flight.popleft())

    def _collect(self, chunk: _Chunk, future: Future[pl.DataFrame]) -> pl.DataFrame:
        """Wait for a chunk's results, and complete them."""
        try:
            results = future.result()
        except InvalidInput as error:
            raise restate_for_file(error, chunk.table, first_record=chunk.first_record) from None
        self._options.progress(chunk.progress, "scoring")
        return self._complete(results, chunk.table, chunk.errors)

    def _complete(self, results: pl.DataFrame, table: RawTable, errors: dict[int, str]) -> pl.DataFrame:
        """The results of a table's rows that were sent, with those that have `errors`, and its kept columns."""
        results = warn_of_gaps(insert_bad_rows(results, errors), table.gaps)
        return self._with_kept_columns(results, table)

    def _with_kept_columns(self, results: pl.DataFrame, table: RawTable) -> pl.DataFrame:
        """The results with their kept columns as they were given. Those come first, perhaps under other names."""
        if not self._options.keep:
            return results
        columns = results.to_dict()
        for title, name in zip(results.columns, names_to_keep(table, self._options.keep), strict=False):
            columns[title] = kept_column(table, name, self._read_options, self._output_format)
        return pl.DataFrame(columns)

    def _score_chunk(self, chunk: pl.DataFrame, body: bytes | None = None, *, first_record: int) -> pl.DataFrame:
        """Score one chunk, whose Arrow encoding is `body` if that is at hand.

        The server decides nothing of a chunk that it finds too large, so such a chunk is sent again in halves.
        """
        half = (len(chunk) + 1) // 2
        if len(chunk) <= self._max_chunk_rows:
            if body is None:
                body = write_table(chunk, "arrow")
            try:
                return self._send(body, first_record=first_record)
            except TooLarge:
                if len(chunk) <= 1:
                    raise
                self._max_chunk_rows = half
                if not self._may_split:
                    raise
        first_half = self._score_chunk(chunk[:half], first_record=first_record)
        second_half = self._score_chunk(chunk[half:], first_record=first_record + half)
        return pl.concat([first_half, second_half])

    def _send(self, body: bytes, *, first_record: int) -> pl.DataFrame:
        return pl.read_ipc_stream(self._post(body, first_record=first_record).content)

    def _post(self, body: bytes, *, first_record: int) -> httpx2.Response:
        """Make one scoring request, whose records start at `first_record` of the whole table."""
        try:
            response = self._transport.send(
                "POST", self._path, body, query=self._query, headers=_ARROW_HEADERS, retry_if_refused=True
            )
        except BreakevenError as error:
            options = self._read_options
            if self._order is None:
                raise restate_for_whole_table(error, body, options, first_record=first_record) from None
            raise restate_for_unsorted_table(
                error, body, options, order=self._order, first_record=first_record
            ) from None
        revision_header = response.headers.get("Breakeven-Revision", "")
        if not revision_header.isdecimal():
            raise self._transport.unexpected_answer(response)
        self._pin_revision(int(revision_header), first_record)
        return response

    def _pin_revision(self, revision: int, first_record: int) -> None:
        """Remember the first revision that answers, and refuse results from any other."""
        if self._revision is not None and revision != self._revision:
            raise Conflict(
                "revision_changed",
                f"The policy went from revision {self._revision} to {revision} at record {first_record:,}, and one "
                "call's results are all by one revision.",
                remedy="Score again."
                if self._time_field
                else "Score again, or download the policy and score with that.",
                parts={"previous_revision": self._revision, "revision": revision, "record": first_record},
            )
        self._revision = revision


def _without_rows(frame: pl.DataFrame, rows: list[int]) -> pl.DataFrame:
    if not rows:
        return frame
    return frame.filter(pl.repeat(True, len(frame), eager=True).scatter(rows, False))

"""Scores a table of any length on a server: as Arrow, a chunk at a time, and all by one revision."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from breakeven._base.lazy_imports import pl
from breakeven.client.chunk_errors import restate_for_file, restate_for_whole_table
from breakeven.client.transport import Transport
from breakeven.errors import BreakevenError, Conflict, Forbidden, InvalidInput, TooLarge
from breakeven.scoring.interface import ValidatedOptions
from breakeven.scoring.kept_columns import names_to_keep
from breakeven.tables.cells import Cells
from breakeven.tables.notation import Notation
from breakeven.tables.numbers import as_percentages
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.sources import TableSource, raw_table, read_file_content, read_options
from breakeven.tables.write import write_table

CHUNK_ROWS = 2**15  # faster than twice or half as many, with two in flight
CHUNK_CELLS = 2**20  # a wide table gets fewer rows in a chunk
WHOLE_FILE_BYTES = 2**20  # a file up to this size is sent as it is, for the server to read

_MAX_IN_FLIGHT = 2
_PARQUET_MAGIC = b"PAR1"
# The server tells a body's format from its first bytes, and answers in the format that this header names.
_ARROW_HEADERS = {"Content-Type": "application/vnd.apache.arrow.stream"}


class LiveFields(NamedTuple):
    """A policy's live revision, and the type and the notation of each field that it reads."""

    revision: int
    types: Mapping[str, str]
    notations: Mapping[str, Notation]


class ChunkedScoring:
    """The state of one call to `score` with a table.

    `fetch_field_types` is called at most once, and only if the table has text.
    """

    def __init__(
        self,
        transport: Transport,
        path: str,
        options: ValidatedOptions,
        fetch_field_types: Callable[[], LiveFields],
    ) -> None:
        self._transport = transport
        self._path = path
        self._options = options
        self._fetch_field_types = fetch_field_types
        self._read_options = replace(read_options(options.file_options), reports_bad_rows=options.on_error == "report")
        self._query: dict[str, Any] = {
            "explain": options.explain,
            "on_error": options.on_error,
            **options.file_options,
            "keep": options.keep,
        }
        self._revision: int | None = None  # the first that the server named; every chunk must be decided by it
        self._field_types: Mapping[str, str] | None = None
        self._notations: Mapping[str, Notation] = {}
        self._max_chunk_rows = CHUNK_ROWS  # lowered when the server finds a chunk too large

    def run(self, rows: TableSource) -> tuple[pl.DataFrame, int]:
        """Score `rows`. Return a result for each, in order, and the revision that decided them."""
        self._options.progress(0.0, "reading")
        results = self._score(rows)
        self._options.progress(1.0, "scoring")
        assert self._revision is not None
        return results, self._revision

    def _score(self, rows: TableSource) -> pl.DataFrame:
        """Score `rows` in the quickest way that suits them."""
        file_content = read_file_content(rows)
        if file_content is None:
            return self._score_whole_table(raw_table(rows, self._read_options))
        if len(file_content) <= WHOLE_FILE_BYTES:
            with suppress(TooLarge):
                return self._send(file_content, first_record=0)
        if file_content.startswith(_PARQUET_MAGIC):
            results = self._score_parquet_while_reading(file_content)
            if results is not None:
                return results
        return self._score_whole_table(raw_table(file_content, self._read_options))

    def _score_parquet_while_reading(self, content: bytes) -> pl.DataFrame | None:
        """Send each part of a Parquet file as it is read. Return None, with nothing sent, if it must be read whole."""
        from breakeven.tables.binary import read_parquet_in_parts

        total_rows, tables = read_parquet_in_parts(content, self._read_options)
        first_table = next(tables, None)
        if first_table is None or self._text_columns_to_parse(first_table):
            return None
        return self._score_in_chunks(chain([first_table], tables), total_rows)

    def _score_whole_table(self, table: RawTable) -> pl.DataFrame:
        """Score a table that is all in memory. The columns in `keep` come back as they were given."""
        table_to_send = table
        if not table.typed or table.rows > self._chunk_rows(table):
            table_to_send = self._parse_text_columns(table)
        try:
            results = self._score_readable_rows(table_to_send)
        except InvalidInput as error:
            raise restate_for_file(error, table) from None

        result_columns = results.to_dict()
        # The kept columns come first, perhaps under other names.
        for title, name in zip(results.columns, names_to_keep(table, self._options.keep), strict=False):
            result_columns[title] = table.columns[name]
        return pl.DataFrame(result_columns)

    def _score_readable_rows(self, table: RawTable) -> pl.DataFrame:
        """Score a table. A line that could not be read as a row is not sent, and its result is only its error."""
        if not table.faults:
            return self._score_in_chunks([table], table.rows)
        is_readable = pl.repeat(True, table.rows, eager=True).scatter(list(table.faults), False)
        columns = {name: column.filter(is_readable) for name, column in table.columns.items()}
        readable = RawTable(columns=columns, rows=table.rows - len(table.faults))
        result_indices = (is_readable.cum_sum().cast(pl.Int64) - 1).set(~is_readable, None)
        results = self._score_in_chunks([readable], readable.rows).select(pl.all().gather(result_indices))
        return results.with_columns(results["error"].scatter(list(table.faults), list(table.faults.values())))

    def _parse_text_columns(self, table: RawTable) -> RawTable:
        """Parse the numbers and times that are held as text, a whole column at a time.

        One chunk alone may not show a column's decimal mark or date order. A cell that cannot be parsed stays as it
        is, for the server to point at; the rest of its column is then sent as text that can be read in only one way.
        So are percentages, because the server judges a number that has no sign.
        """
        types_by_column = self._text_columns_to_parse(table)
        cells = Cells(table, self._read_options, self._notations)
        columns = dict(table.columns)
        for name, field_type in types_by_column.items():
            values, is_bad = cells.numbers(name) if field_type == "number" else cells.times(name)
            if field_type == "number" and cells.has_percentages(name):
                columns[name] = columns[name].zip_with(pl.Series(is_bad), as_percentages(values))
            elif is_bad.any():
                columns[name] = columns[name].zip_with(pl.Series(is_bad), _as_unambiguous_text(values))
            else:
                columns[name] = values
            # The caller's decimal mark and date order have been applied, and no longer describe what is sent.
            self._query |= {"decimal": "point", "date_order": None}
        return replace(table, columns=columns)

    def _text_columns_to_parse(self, table: RawTable) -> dict[str, str]:
        """The columns of text that the policy reads as numbers or times, each with the type that it is read as."""
        text_columns = [name for name, column in table.columns.items() if column.dtype == pl.String]
        if not text_columns:
            return {}
        types_by_column = {}
        for field, field_type in self._get_field_types(table).items():
            name = find_column(field, text_columns)
            if name is not None and field_type != "category":
                types_by_column[name] = field_type
        return types_by_column

    def _get_field_types(self, table: RawTable) -> Mapping[str, str]:
        """The type of each field that the policy reads, fetched on first use.

        A key that may only score cannot fetch them. A typed table can do without, and the server then parses any text
        in it chunk by chunk.
        """
        if self._field_types is None:
            try:
                self._revision, self._field_types, self._notations = self._fetch_field_types()
            except Forbidden as error:
                if not table.typed:
                    advice = "A large text file is read by the model's types; or else send Parquet."
                    remedy = f"{error.remedy} {advice}".lstrip()
                    raise Forbidden(error.code, error.cause, remedy=remedy, parts=error.parts) from None
                self._field_types = {}
        return self._field_types

    def _chunk_rows(self, table: RawTable) -> int:
        """How many of the table's rows go in one request."""
        rows_within_cell_limit = CHUNK_CELLS // max(len(table.columns), 1)
        return max(min(self._max_chunk_rows, rows_within_cell_limit), 1)

    def _split_into_chunks(self, tables: Iterable[RawTable]) -> Iterator[pl.DataFrame]:
        for table in tables:
            frame = pl.DataFrame(table.columns)
            if frame.is_empty():
                yield frame  # sent all the same, to get the results' columns and the revision
            else:
                yield from frame.iter_slices(self._chunk_rows(table))

    def _score_in_chunks(self, tables: Iterable[RawTable], total_rows: int) -> pl.DataFrame:
        """Send the tables chunk by chunk, and join the results in order.

        The next chunk is encoded while the server works, and a second is on its way so that the server never waits.
        """
        results: list[pl.DataFrame] = []
        in_flight: deque[Future[pl.DataFrame]] = deque()

        def collect_oldest() -> None:
            results.append(in_flight.popleft().result())
            scored_rows = sum(len(chunk_results) for chunk_results in results)
            self._options.progress(scored_rows / max(total_rows, 1), "scoring")

        first_record = 0
        with ThreadPoolExecutor(_MAX_IN_FLIGHT) as threads:
            for chunk in self._split_into_chunks(tables):
                body = write_table(chunk, "arrow")
                if len(in_flight) >= _allowed_in_flight(results):
                    collect_oldest()
                in_flight.append(threads.submit(self._score_chunk, chunk, body, first_record=first_record))
                first_record += len(chunk)
            while in_flight:
                collect_oldest()
        return pl.concat(results, how="vertical_relaxed")  # a kept decimal of many digits may be whole in one chunk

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
        first_half = self._score_chunk(chunk[:half], first_record=first_record)
        second_half = self._score_chunk(chunk[half:], first_record=first_record + half)
        return pl.concat([first_half, second_half])

    def _send(self, body: bytes, *, first_record: int) -> pl.DataFrame:
        """Make one scoring request, whose records start at `first_record` of the whole table."""
        try:
            response = self._transport.send(
                "POST", self._path, body, query=self._query, headers=_ARROW_HEADERS, retry_if_refused=True
            )
        except BreakevenError as error:
            raise restate_for_whole_table(error, body, self._read_options, first_record=first_record) from None
        revision_header = response.headers.get("Breakeven-Revision", "")
        if not revision_header.isdecimal():
            raise self._transport.unexpected_answer(response)
        self._pin_revision(int(revision_header), first_record)
        return pl.read_ipc_stream(response.content)

    def _pin_revision(self, revision: int, first_record: int) -> None:
        """Remember the first revision that answers, and refuse results from any other."""
        if self._revision is not None and revision != self._revision:
            raise Conflict(
                "revision_changed",
                f"The policy went from revision {self._revision} to {revision} at record {first_record:,}, and one "
                "call's results are all by one revision.",
                remedy="Score again, or download the policy and score with that.",
                parts={"previous_revision": self._revision, "revision": revision, "record": first_record},
            )
        self._revision = revision


def _allowed_in_flight(results: list[pl.DataFrame]) -> int:
    """How many requests may overlap, given the results so far.

    Decisions that are stored go one request at a time, so that they are stored in order and none after a failure.
    Only the first results show whether the policy stores them.
    """
    if not results or "stored" in results[0].columns:
        return 1
    return _MAX_IN_FLIGHT


def _as_unambiguous_text(values: pl.Series) -> pl.Series:
    """Numbers with a decimal point, or times in ISO 8601."""
    if values.dtype.is_float():
        return values.cast(pl.String)
    return values.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")

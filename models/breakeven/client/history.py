"""Gives past records to a policy with history, in as many requests as it takes, and addresses its entities."""

from __future__ import annotations

import urllib.parse
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import cast

import numpy as np

from breakeven._base.arrays import Ints
from breakeven._base.lazy_imports import pl
from breakeven._base.python_values import ensure_list
from breakeven.client.chunk_errors import renumber_records, restate_for_file
from breakeven.client.text_columns import LiveFields, parse_text_columns
from breakeven.client.transport import Transport, api_path
from breakeven.errors import BreakevenError, Fault, InvalidInput, TooLarge, pointer, read_warnings, warnings_as_json
from breakeven.shapes import FileOptions, HistoryReport, Json
from breakeven.tables.raw import find_column, invalid_rows
from breakeven.tables.sources import TableSource, raw_table, read_file_content, read_options
from breakeven.tables.write import write_table

CHUNK_RECORDS = 250_000
WHOLE_FILE_BYTES = 2**24  # a file up to this size is sent as it is, for the server to read

_COUNTS = ("added", "updated", "unchanged")


def entity_path(policy: str, key: str | Sequence[str], value: object) -> str:
    """The path of an entity. A key of several fields, and its values, may be lists."""
    values = [str(each) for each in (value if isinstance(value, list | tuple) else [value])]
    if len(values) > 1:
        values = [each.replace("\\", "\\\\").replace(",", "\\,") for each in values]
    segments = [_escape(",".join(ensure_list(key))), _escape(",".join(values))]
    if not all(segments):
        raise InvalidInput("invalid_input", "An entity has a key and a value, and neither is empty.")
    return "/".join([api_path("policies", policy, "history"), *segments])


def _escape(text: str) -> str:
    """Any text as one segment of a path. Dots are escaped too, or a value of ".." would lead to another route."""
    return urllib.parse.quote(text, safe="", errors="replace").replace(".", "%2E")


class PastUpload:
    """One call that adds past records. Their order does not matter, and sending any again changes nothing."""

    def __init__(self, transport: Transport, path: str, options: FileOptions) -> None:
        self._transport = transport
        self._path = path
        self._read_options = read_options(options)
        self._query: Json = dict(options)

    def add(self, rows: TableSource, fetch_fields: Callable[[], LiveFields]) -> HistoryReport:
        """A large table is read here as one whole, since a chunk may not show a decimal mark or a date order."""
        content = read_file_content(rows)
        if content is not None and len(content) <= WHOLE_FILE_BYTES:
            with suppress(TooLarge):
                return self._send(content)
        time_field = self._transport.get(self._path)["time"]
        table = raw_table(rows if content is None else content, self._read_options)
        parsed = parse_text_columns(table, fetch_fields(), self._read_options)
        malformed = {row: Fault(pointer("records", row), detail) for row, detail in table.faults.items()}
        if parsed.failed_cells or malformed:
            raise invalid_rows(table, parsed.failed_cells | malformed)
        if parsed.is_respelt:
            self._query["decimal"] = "point"
        frame = pl.DataFrame(parsed.columns)
        time_column = find_column(time_field, parsed.columns)
        if time_column is None or table.rows == 0:  # the server says what is wrong
            return self._send(write_table(frame.head(1), "arrow"))
        try:
            return self._send_in_chunks(frame, parsed.columns[time_column])
        except InvalidInput as error:
            raise restate_for_file(error, table, first_record=0) from None

    def _send_in_chunks(self, frame: pl.DataFrame, times: pl.Series) -> HistoryReport:
        """The rows of one time go together: in a later request, a row with no id would be taken for its twin's repeat.

        A chunk that is too large is halved.
        """
        ranks = times.rank("dense").fill_null(0).to_numpy()
        order = np.argsort(ranks, kind="stable")
        time_ends = np.append(np.flatnonzero(np.diff(ranks[order])) + 1, len(order))
        reports = []
        chunk_records = CHUNK_RECORDS
        start = 0
        while start < len(order):
            ends = time_ends[time_ends > start]
            stop = int(ends[ends <= start + chunk_records].max(initial=ends[0]))
            try:
                reports.append(self._send(write_table(frame[order[start:stop]], "arrow")))
            except BreakevenError as error:
                if not isinstance(error, TooLarge) or stop == ends[0]:
                    raise _restate(error, order[start:stop], taken_records=start) from None
                chunk_records = (stop - start) // 2
            else:
                start = stop
        return _add_up(reports)

    def _send(self, body: bytes) -> HistoryReport:
        report = self._transport.request_json("POST", self._path, body, query=self._query, with_idempotency_key=True)
        return cast(HistoryReport, report)


def _restate(error: BreakevenError, records: Ints, *, taken_records: int) -> BreakevenError:
    """The error for a chunk of these records, in terms of the whole input."""
    error = renumber_records(error, records)
    if taken_records > 0:
        error.remedy = f"{error.remedy} {taken_records:,} other records were taken, and may be sent again.".lstrip()
        error.parts["taken_records"] = taken_records
    return error


def _add_up(reports: list[HistoryReport]) -> HistoryReport:
    totals = {name: sum(cast(Json, report)[name] for report in reports) for name in _COUNTS}
    warnings = dict.fromkeys(warning for report in reports for warning in read_warnings(report))
    return cast(HistoryReport, totals | warnings_as_json(list(warnings)))

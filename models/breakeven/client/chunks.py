"""Scoring a table of any length: Arrow, a chunk at a time, all by one revision."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from breakeven.client.transport import Transport
from breakeven.errors import BreakevenError, Conflict, Fault, Forbidden, TooLarge
from breakeven.frames import pl
from breakeven.given import Rows, content_of, raw_table, read_options
from breakeven.scoring import Asked
from breakeven.tables.cells import Cells
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.write import write_table

CHUNK_ROWS = 50_000
CHUNK_CELLS = 1_000_000
WHOLE_FILE_BYTES = 2**20

_ARROW = {"Content-Type": "application/vnd.apache.arrow.stream"}


class TableScoring:
    """One call. `describe` gives the live revision, and the type of each field that it reads."""

    def __init__(
        self, transport: Transport, path: str, asked: Asked, describe: Callable[[], tuple[int, Mapping[str, str]]]
    ) -> None:
        self._transport, self._path, self._asked, self._describe = transport, path, asked, describe
        self._query: dict[str, Any] = {"explain": asked.explain, "on_error": asked.on_error, **asked.file}
        self._revision: int | None = None

    def run(self, rows: Rows) -> tuple[pl.DataFrame, int]:
        self._asked.progress(0.0, "reading")
        results, content = None, content_of(rows)
        if content is not None and len(content) <= WHOLE_FILE_BYTES:
            with suppress(TooLarge):
                results = self._sent(content, first=0)
        if results is None:
            results = self._in_chunks(raw_table(rows if content is None else content, read_options(self._asked.file)))
        self._asked.progress(1.0, "scoring")
        assert self._revision is not None
        return results, self._revision

    def _in_chunks(self, table: RawTable) -> pl.DataFrame:
        size = max(min(CHUNK_ROWS, CHUNK_CELLS // max(len(table.columns), 1)), 1)
        is_settled = not table.typed or (table.rows > size and any(map(_is_text, table.columns.values())))
        frame = pl.DataFrame((self._settled(table) if is_settled else table).columns)
        parts: list[pl.DataFrame] = []
        done = 0
        while done < table.rows or not parts:
            chunk = frame.slice(done, size)
            try:
                parts.append(self._sent(write_table(chunk, "arrow"), first=done))
            except TooLarge:  # nothing of that request was decided
                if (size := len(chunk) // 2) == 0:
                    raise
                continue
            done += len(chunk)
            self._asked.progress(done / max(table.rows, 1), "scoring")
        kept = filter(None, (find_column(name, table.columns) for name in self._asked.keep))
        return pl.concat(parts).with_columns(table.columns[name].alias(name) for name in kept)

    def _settled(self, table: RawTable) -> RawTable:
        """Text as numbers and times, by whole columns: a chunk may not show its decimal mark or date order.

        A cell that cannot be read stays as it is, for the server to point at.
        """
        try:
            self._revision, types = self._describe()
        except Forbidden as error:
            if table.typed:
                return table
            detail = f"{error.detail} A large text file is read by the model's types; or else send it as Parquet."
            raise Forbidden(error.code, detail) from None
        cells, columns = Cells(table, read_options(self._asked.file)), dict(table.columns)
        for field, kind in types.items():
            if kind != "category" and (name := find_column(field, columns)) and _is_text(columns[name]):
                values, bad = cells.numbers(name) if kind == "number" else cells.times(name)
                columns[name] = columns[name].zip_with(pl.Series(bad), _spelled(values)) if bad.any() else values
        self._query |= {"decimal": "point", "date_order": None}
        return replace(table, columns=columns)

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


def _is_text(column: pl.Series) -> bool:
    return column.dtype == pl.String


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

"""Reads a large CSV or TSV file a block at a time, with each column in the one spelling that the whole file shows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from breakeven._base.lazy_imports import pl
from breakeven.client.text_columns import LiveFields, ParsedTable, parse_text_columns
from breakeven.scoring.bulk.blocks import Block
from breakeven.scoring.bulk.parts import cut_into_parts
from breakeven.scoring.bulk.sources import list_sources
from breakeven.scoring.bulk.spellings import Candidate, SpellingCheck, SpellingInDoubt, count_votes, elect_spellings
from breakeven.scoring.kept_columns import names_to_keep
from breakeven.tables.cells import AmbiguousColumn
from breakeven.tables.escaping import unescape_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import key_of


class CsvFile:
    """A delimited file, gzipped or not, whose blocks are read once and in order.

    A block that was sent cannot be taken back. So where one leaves a column's spelling open, the whole file is read
    for that column first.
    """

    def __init__(self, path: Path, options: ReadOptions, keep: list[str], fields: LiveFields) -> None:
        (self._source,) = list_sources(path)
        self._options = options
        self._keep = keep
        self._fields = fields
        self._polled_keys: set[str] = set()  # of the columns that the whole file was read for
        self._spellings = SpellingCheck()

    def tables(self) -> Iterator[tuple[ParsedTable, float]]:
        """Each block's rows, and the share of the file that has been read with them."""
        number_columns: set[str] = set()  # those that had only plain numbers in the block before
        for part in cut_into_parts(self._source, self._options, None):
            assert isinstance(part.load, Block)
            table = read_with_numbers(part.load, number_columns)
            if table is not None:
                yield self._parse(table), part.end_share
                continue
            (table,) = part.tables(self._options)
            parsed = self._parse(table)
            number_columns = parsed.plain_columns - set(names_to_keep(table, self._keep))
            yield parsed, part.end_share

    def _parse(self, table: RawTable) -> ParsedTable:
        """Parses a block as those before it were. If it cannot be, the whole file contradicts them."""
        while True:
            try:
                parsed = parse_text_columns(table, self._fields, self._options)
                if not self._poll(parsed.doubtful_keys):
                    self._spellings.add(parsed.spellings_used)
                    return parsed
            except AmbiguousColumn as error:
                if not self._poll({key_of(error.column)}):
                    raise
            except SpellingInDoubt as doubt:
                if not self._poll({doubt.column_key}):
                    raise doubt.error from None

    def _poll(self, column_keys: set[str]) -> bool:
        """Gives these columns the spelling that reads most of their cells. False if that was done before."""
        new_keys = column_keys - self._polled_keys
        if not new_keys:
            return False
        self._polled_keys |= new_keys
        types = {
            key_of(name): field_type for name, field_type in self._fields.types.items() if key_of(name) in new_keys
        }
        votes: Counter[Candidate] = Counter()
        for part in cut_into_parts(self._source, self._options, None):
            votes.update(count_votes(part.tables(self._options), types, self._options))
        known_spellings = {**self._options.known_spellings, **elect_spellings(votes)}
        self._options = replace(self._options, known_spellings=known_spellings)
        return True


def read_with_numbers(block: Block, number_columns: Collection[str]) -> RawTable | None:
    """A quicker way to read a block, which parses these columns as it goes. None wherever it might read otherwise."""
    layout = block.layout
    assert layout is not None
    data = block.data
    delimiter = layout.dialect.delimiter
    may_have_escapes = b'"' in data or b"\\" in data or b"\0" in data
    if not number_columns or block.is_last or may_have_escapes or delimiter == " ":
        return None
    schema = {
        str(index): pl.Float64 if heading.strip() in number_columns else pl.String
        for index, heading in enumerate(layout.header)
    }
    try:
        frame = pl.read_csv(data, has_header=False, separator=delimiter, schema=schema, quote_char=None)
    except (pl.exceptions.PolarsError, OSError):  # as for text that polars takes to be compressed
        return None
    if frame.height != block.line_count or not _has_only_whole_rows(frame, data, delimiter):
        return None
    if not all(math.isfinite(column.sum()) for column in frame.get_columns() if column.dtype == pl.Float64):
        return None
    header, frame = unescape_table(layout.header, frame)
    table = RawTable.of(header, frame, decimal="." if delimiter == "," else None)
    first_line = block.lines_before + 1
    return replace(table, row_unit="line", row_numbers=range(first_line, first_line + table.rows))


def _has_only_whole_rows(frame: pl.DataFrame, data: bytes, delimiter: str) -> bool:
    """Whether no row is short, which polars pads with nulls, and each has a number, so that none is empty."""
    may_be_padded = frame.to_series(-1).has_nulls()
    if may_be_padded and data.count(delimiter.encode()) != frame.height * (frame.width - 1):
        return False
    numbers = [column for column in frame.get_columns() if column.dtype == pl.Float64]
    if not all(column.has_nulls() for column in numbers):
        return True
    return not pl.DataFrame(numbers).select(pl.all_horizontal(pl.all().is_null()).any()).item()

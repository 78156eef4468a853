"""Cuts CSV and JSON Lines into blocks of whole rows, each of which the ordinary reader can read alone."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import IO

import numpy as np

from breakeven.errors import InvalidInput
from breakeven.tables.csv_cells import MAX_FOOTER_ROWS
from breakeven.tables.csv_layout import Layout
from breakeven.tables.csv_rows import Dialect, unreadable_row
from breakeven.tables.delimited import read_delimited
from breakeven.tables.formats import text_format
from breakeven.tables.json_rows import read_json_lines
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.read import decode_text, normalise_encoding

BLOCK_BYTES = 2**22

_MIN_SAMPLE_BYTES = 2**18  # from which the format and the layout are detected
_MAX_ROW_BYTES = 2**25
_ROWS_ABOVE_FOOTER = 3  # one that is cut in two, and two records to tell the footer from
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@dataclass(frozen=True)
class Block:
    """Whole rows of a text file, which a call reads. With no `layout` they are JSON Lines.

    Only the first block has the header. `lines_before` makes errors give line numbers of the whole file.
    Only the last block can have a footer.
    """

    data: bytes
    encoding: str | None
    layout: Layout | None
    lines_before: int
    is_last: bool

    @cached_property
    def line_count(self) -> int:
        """How many line ends it has: a line feed, a carriage return, or both."""
        data = self.data
        count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # quicker than `data.count`
        if b"\r" in data:
            count += data.count(b"\r") - data.count(b"\r\n")
        return count

    def __call__(self, options: ReadOptions) -> Iterator[RawTable]:
        text = decode_text(self.data, self.encoding, lines_before=self.lines_before)
        if self.layout is None:
            yield read_json_lines(text, replace(options, lines_before=self.lines_before))
            return
        layout = self.layout.of_later_part(self.lines_before) if self.lines_before else self.layout
        yield read_delimited(text, options if self.is_last else replace(options, skip_footer=0), layout)


class _Utf8Recoder:
    """Reads a stream in any encoding as UTF-8, where the bytes of a line's end are part of no other character.

    An `io.TextIOWrapper` would not do, because it closes its stream when it is dropped.
    """

    def __init__(self, stream: IO[bytes], encoding: str) -> None:
        self._stream = stream
        self._encoding = encoding
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._unread_text = ""

    def read(self, characters: int) -> bytes:
        """The next so many characters, or fewer at the end of the stream."""
        try:
            while len(self._unread_text) < characters:
                data = self._stream.read(characters)
                self._unread_text += self._decoder.decode(data, final=not data)
                if not data:
                    break
            text = self._unread_text[:characters]
            self._unread_text = self._unread_text[characters:]
            return text.encode()
        except UnicodeError:
            raise InvalidInput(
                "unreadable_file",
                f"The file is not text in {self._encoding}.",
                remedy="Name another encoding with ?encoding=.",
                parts={"encoding": self._encoding, "option": "encoding"},
            ) from None


def cut_into_blocks(stream: IO[bytes], options: ReadOptions) -> Iterator[Block] | None:
    """The blocks of a text file, or None for a JSON document, which has no lines to cut at. `stream` must seek."""
    encoding = options.encoding
    is_utf16 = stream.read(len(codecs.BOM_UTF16)) in _UTF16_MARKS
    stream.seek(0)
    read: Callable[[int], bytes] = stream.read
    if encoding is not None or is_utf16:
        read = _Utf8Recoder(stream, normalise_encoding(encoding or "utf-16")).read
        encoding = "utf-8"

    sample = read(max(BLOCK_BYTES, _MIN_SAMPLE_BYTES))
    lookahead = read(1)
    sample_text = _decode_sample(sample, encoding, is_whole_file=not lookahead)
    file_format = text_format(sample_text.lstrip("\ufeff"))
    if file_format == "json":
        return None
    layout = None if file_format == "jsonl" else Layout.of(sample_text, options)
    footer_rows = MAX_FOOTER_ROWS if options.skip_footer is None else options.skip_footer
    return _read_blocks(read, sample + lookahead, encoding, layout, footer_rows)


def _decode_sample(sample: bytes, encoding: str | None, *, is_whole_file: bool) -> str:
    """The whole lines at a file's start, as text."""
    if is_whole_file:
        return decode_text(sample, encoding)
    end_of_last_line = max(sample.rfind(b"\n"), sample.rfind(b"\r")) + 1
    if end_of_last_line == 0:  # the last character may be cut in two, but with no line only the first ones matter
        return sample.decode(errors="ignore")
    return decode_text(sample[:end_of_last_line], encoding)


def _read_blocks(
    read: Callable[[int], bytes], pending: bytes, encoding: str | None, layout: Layout | None, footer_rows: int
) -> Iterator[Block]:
    """Cuts `pending`, which has been read already, and all that `read` has yet to give.

    The last block holds the last `footer_rows` rows that are not empty, however many empty ones follow them.
    """
    lines_before = 0
    chunk = read(BLOCK_BYTES)
    while len(chunk) >= BLOCK_BYTES:  # a shorter one joins the last block, which then holds all of a footer
        end = _end_of_last_row(pending, None if layout is None else layout.dialect)
        if end > 0 and (layout is None or _has_rows(chunk, layout.dialect, footer_rows + _ROWS_ABOVE_FOOTER)):
            block = Block(pending[:end], encoding, layout, lines_before, is_last=False)
            pending = pending[end:]
            lines_before += block.line_count
            yield block
        elif end == 0 and len(pending) > _MAX_ROW_BYTES:
            row_start = pending[:_MIN_SAMPLE_BYTES].decode(errors="ignore")
            dialect = Dialect(",") if layout is None else layout.dialect
            raise unreadable_row(row_start, lines_before + 1, dialect, "it does not end")
        pending += chunk
        chunk = read(BLOCK_BYTES)
    yield Block(pending + chunk, encoding, layout, lines_before, is_last=True)


def _has_rows(data: bytes, dialect: Dialect, count: int) -> bool:
    """Whether so many lines hold more than delimiters, quotes and spaces."""
    filled_lines = re.finditer(rb'[^\s"%b][^\r\n]*' % re.escape(dialect.delimiter.encode()), data)
    return next(islice(filled_lines, count - 1, None), None) is not None


def _end_of_last_row(data: bytes, dialect: Dialect | None) -> int:
    """The offset after the last whole row, or 0. The last byte is not looked at: it may be half of a line's end."""
    line_end = b"\n" if b"\n" in data else b"\r"
    if dialect is None or dialect.quoting == "none" or b'"' not in data:
        return data.rfind(line_end, 0, -1) + 1
    if dialect.quoting == "backslash":  # an escaped character neither opens nor closes a cell
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    from breakeven.scoring.bulk.quotes import last_line_end_outside_quotes  # numba is slow to import

    return last_line_end_outside_quotes(np.frombuffer(data, np.uint8)[:-1], ord(dialect.delimiter), ord(line_end))

"""Cuts CSV and JSON Lines into blocks of whole rows, each of which the one reader can read alone."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from breakeven._base.jit import kernel
from breakeven.errors import InvalidInput
from breakeven.tables.delimited import Layout, read_delimited
from breakeven.tables.json_rows import read_json_lines
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.read import best_reading, decoded, known_encoding, text_format

BLOCK_BYTES = 2**22
_MOST_BYTES_WITHOUT_A_CUT = 2**25
_START, _PLAIN, _QUOTED, _AFTER_QUOTE = range(4)
_QUOTE, _SPACE = b'" '


@dataclass(frozen=True)
class Block:
    """With no `layout` it is JSON Lines. Only the first block has the header."""

    data: bytes
    encoding: str | None
    layout: Layout | None
    lines_before: int

    def __call__(self, options: ReadOptions) -> Iterator[RawTable]:
        text = decoded(self.data, self.encoding)
        if self.layout is None:
            yield read_json_lines(text, replace(options, lines_before=self.lines_before))
        elif not self.lines_before:
            yield read_delimited(text, options, self.layout)
        else:
            options = replace(options, lines_before=self.lines_before - 1)
            yield read_delimited("\n" + text, options, self.layout._replace(start=1))


def blocks_of(stream: IO[bytes], encoding: str | None) -> Iterator[Block] | None:
    """None for a JSON document, which has no lines to cut at. `stream` must be able to go back to its start."""
    start = stream.read(2)
    stream.seek(0)
    if encoding is not None or start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        stream, encoding = _recoded(stream, known_encoding(encoding or "utf-16")), "utf-8"
    first = stream.read(max(BLOCK_BYTES, 2**18))
    more = stream.read(1)
    whole_lines = first[: max(first.rfind(b"\n"), first.rfind(b"\r")) + 1] if more else first
    # Where no line ends, the last character may be cut in two: only the first ones matter then.
    head = str(best_reading(whole_lines, encoding)) if whole_lines or not first else first.decode(errors="ignore")
    if (kind := text_format(head.lstrip("\ufeff"))) == "json":
        return None
    return _blocks(stream, first + more, encoding, None if kind == "jsonl" else Layout.of(head))


def _blocks(stream: IO[bytes], data: bytes, encoding: str | None, layout: Layout | None) -> Iterator[Block]:
    lines = 0
    while more := stream.read(BLOCK_BYTES):
        if cut := _cut(data, layout):
            block, data = data[:cut], data[cut:]
            yield Block(block, encoding, layout, lines)
            lines += block.count(b"\n") + (block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else 0)
        elif len(data) > _MOST_BYTES_WITHOUT_A_CUT:
            detail = f"The row that starts on line {lines + 1:,} does not end. Check that its quotes are closed."
            raise InvalidInput("unreadable_file", detail)
        data += more
    yield Block(data, encoding, layout, lines)


def _cut(data: bytes, layout: Layout | None) -> int:
    """Where the last whole row ends. A return in the last byte may be half of a line's end."""
    end = b"\n" if b"\n" in data else b"\r"
    if layout is None or b'"' not in data:
        return data.rfind(end, 0, -1) + 1
    return _last_end_outside_quotes(np.frombuffer(data, np.uint8)[:-1], ord(layout.delimiter), end[0])


@kernel
def _last_end_outside_quotes(data: NDArray[np.uint8], delimiter: int, end: int) -> int:
    """As the reader has it, a quote opens a cell only at the cell's start, so one in `5" disk` is text."""
    state, last = _START, 0
    for place in range(len(data)):
        byte = data[place]
        if state == _QUOTED:
            state = _AFTER_QUOTE if byte == _QUOTE else _QUOTED
        elif byte == _QUOTE and state != _PLAIN:
            state = _QUOTED
        elif byte == end:
            state, last = _START, place + 1
        elif byte == delimiter:
            state = _START
        elif byte != _SPACE or state != _START:
            state = _PLAIN
    return last


def _recoded(stream: Any, encoding: str) -> Any:
    """In UTF-8, where the bytes of a line's end are part of no other character."""

    class Recoded:
        text = io.TextIOWrapper(stream, encoding, newline="")

        def read(self, size: int) -> bytes:
            try:
                return self.text.read(size).encode()
            except UnicodeError:
                detail = f"The file is not text in {encoding}. Name another encoding with ?encoding=."
                raise InvalidInput("unreadable_file", detail) from None

    return Recoded()

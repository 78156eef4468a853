"""Finds what an Arrow file or stream unpacks to, before pyarrow unpacks it.

pyarrow allocates whatever size a compressed buffer claims, and has no call that tells it. So the sizes are read here
from the messages' headers, which are FlatBuffers. The field numbers are those of Arrow's Message.fbs and File.fbs.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

ARROW_FILE_MAGIC = b"ARROW1"  # an Arrow stream has none

_MESSAGE_HEADER = 2
_DICTIONARY_BATCH_DATA = 1
_RECORD_BATCH_BUFFERS = 2
_RECORD_BATCH_COMPRESSION = 3
_FOOTER_DICTIONARIES = 2
_FOOTER_RECORD_BATCHES = 3

_BUFFER = struct.Struct("<qq")  # its offset in the message's body, and its length
_BLOCK = struct.Struct("<q16x")  # a message's offset in the file


class _Table(NamedTuple):
    """A FlatBuffers table, which starts at `position` of `data`."""

    data: memoryview
    position: int

    @classmethod
    def root(cls, data: memoryview) -> _Table:
        return cls(data, _read("<I", data, 0))

    def table(self, field: int) -> _Table | None:
        """The table that a field points to, if the field is set."""
        target = self._follow(field)
        return None if target is None else _Table(self.data, target)

    def structs(self, field: int, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
        """The items of a field that is a vector of structs."""
        target = self._follow(field)
        if target is None:
            return iter(())
        start = target + 4
        return layout.iter_unpack(self.data[start : start + _read("<I", self.data, target) * layout.size])

    def _follow(self, field: int) -> int | None:
        vtable = self.position - _read("<i", self.data, self.position)
        entry = 4 + 2 * field  # after the vtable's size and the table's
        if entry >= _read("<H", self.data, vtable):
            return None
        offset = _read("<H", self.data, vtable + entry)
        if offset == 0:
            return None
        return self.position + offset + _read("<I", self.data, self.position + offset)


def unpacked_sizes(data: bytes) -> Iterator[int]:
    """The bytes that each message unpacks to. A damaged file raises ValueError, or one of pyarrow's errors."""
    try:
        for message in _messages(data):
            if message.type in ("record batch", "dictionary"):
                yield _unpacked_size(message)
    except (struct.error, EOFError, IndexError, OverflowError):
        raise ValueError("a message's header points outside it") from None


def _read(code: str, data: memoryview, position: int) -> int:
    number: int = struct.unpack_from(code, data, position)[0]
    return number


def _messages(data: bytes) -> Iterator[Any]:
    """A stream's messages in order, or those that a file's footer lists."""
    if not data.startswith(ARROW_FILE_MAGIC):
        yield from pa.ipc.MessageReader.open_stream(pa.BufferReader(data))
        return
    view = memoryview(data)
    footer_end = len(data) - len(ARROW_FILE_MAGIC) - 4  # the footer's length follows it
    footer = _Table.root(view[footer_end - _read("<i", view, footer_end) : footer_end])
    for field in (_FOOTER_DICTIONARIES, _FOOTER_RECORD_BATCHES):
        for (offset,) in footer.structs(field, _BLOCK):
            yield pa.ipc.read_message(pa.py_buffer(view[offset:]))


def _unpacked_size(message: Any) -> int:
    batch = _Table.root(memoryview(message.metadata)).table(_MESSAGE_HEADER)
    if batch is not None and message.type == "dictionary":
        batch = batch.table(_DICTIONARY_BATCH_DATA)
    if batch is None:
        raise ValueError("a message has no header")
    buffers = [(offset, length) for offset, length in batch.structs(_RECORD_BATCH_BUFFERS, _BUFFER) if length > 0]
    if batch.table(_RECORD_BATCH_COMPRESSION) is None:
        return sum(length for _, length in buffers)  # several may be the same bytes
    body = memoryview(message.body or b"")
    # A compressed buffer starts with its size, or with -1 if it was left as it is.
    return sum(max(_read("<q", body, offset), length) for offset, length in buffers)

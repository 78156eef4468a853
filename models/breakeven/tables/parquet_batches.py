"""Reads a Parquet file's batches, so that none grows far past the limits before it can be measured.

The footer gives the size of the pages. Text can be far larger than that, because a dictionary or a shared prefix
stores a repeated value once. Lists can too, so they are not read at all.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from breakeven.tables.arrow_columns import value_lengths
from breakeven.tables.options import UNPACKED_MULTIPLE, ReadOptions

_BATCH_ROWS = 2**16
_BYTES_BY_PHYSICAL_TYPE = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}  # the others take 8, or their own length
_MAX_INDEX_BYTES = 4  # pages with no more for each value hold little but indices into a dictionary
_MAX_GROWTH = 32  # of text over its pages; past this, rows share their dictionary's values
_SMALL_COLUMN_BYTES = 2**20


def open_parquet(source: Any, **options: Any) -> Any:
    """A ParquetFile. Spark's INT96 times are read in microseconds, because nanoseconds reach only from 1677 to 2262."""
    return parquet.ParquetFile(source, coerce_int96_timestamp_unit="us", **options)


class ParquetBatches:
    """A Parquet file in memory. Its `schema` is the file's own, and a batch may hold a dictionary in place of text."""

    def __init__(self, data: bytes, options: ReadOptions) -> None:
        self._data = data
        self._options = options
        self._file = open_parquet(pa.BufferReader(data))
        footer = self._file.metadata
        self.schema = self._file.schema_arrow
        self._groups = [footer.row_group(group) for group in range(footer.num_row_groups)]
        self.rows: int = sum(max(group.num_rows, 0) for group in self._groups)
        options.check_shape(self.rows, len(self.schema))
        leaves = [self._file.schema.column(index) for index in range(footer.num_columns)]
        self._flat_leaves = {index: leaf for index, leaf in enumerate(leaves) if leaf.max_repetition_level == 0}
        options.check_shape(self.rows, len(self._flat_leaves))
        self._text_columns = [index for index, leaf in self._flat_leaves.items() if leaf.physical_type == "BYTE_ARRAY"]

    def __iter__(self) -> Iterator[Any]:
        known_bytes = sum(self._declared_bytes(column) for column in self._flat_leaves)
        self._options.check_unpacked(known_bytes)
        dictionary_columns = []
        for column in self._text_columns:
            if self._may_be_copied(column, longest=self._page_bytes(column)):
                continue
            longest = self._longest_in_dictionaries(column)
            if longest is None:
                known_bytes = self._measure_text(column, known_bytes)
            elif self._holds_only_indices(column) or not self._may_be_copied(column, longest=longest):
                dictionary_columns.append(column)
        file = self._reopen(dictionary_columns)
        # Each batch has a copy of its dictionary, which grows with every value that is stored outside it.
        has_growing_dictionary = not all(self._holds_only_indices(column) for column in dictionary_columns)
        batch_rows = max(self.rows, 1) if has_growing_dictionary else _BATCH_ROWS
        for batch in self._read(file, list(self._flat_leaves), range(len(self._groups)), batch_rows):
            yield self._with_unread_columns(batch)

    @cached_property
    def _file_of_dictionaries(self) -> Any:
        return self._reopen(self._text_columns)

    def _reopen(self, dictionary_columns: list[int]) -> Any:
        if not dictionary_columns:
            return self._file
        source = pa.BufferReader(self._data)
        return open_parquet(source, metadata=self._file.metadata, read_dictionary=dictionary_columns)

    def _read(self, file: Any, columns: list[int], groups: range, batch_rows: int) -> Iterator[Any]:
        """Columns are chosen by index, because pyarrow reads a dot in a name as a path."""
        batches: Iterator[Any] = file.reader.iter_batches(batch_rows, groups, columns, use_threads=False)
        return batches

    def _page_bytes(self, column: int) -> int:
        return sum(max(group.column(column).total_uncompressed_size, 0) for group in self._groups)

    def _declared_bytes(self, column: int) -> int:
        """What the footer shows a column to need: all of it for numbers, and the least for text."""
        leaf = self._flat_leaves[column]
        value_bytes = _BYTES_BY_PHYSICAL_TYPE.get(leaf.physical_type, 8)
        if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY":
            value_bytes = leaf.length
        return max(self._page_bytes(column), self.rows * int(value_bytes))

    def _may_be_copied(self, column: int, *, longest: int) -> bool:
        """Whether each row of a column may get its own copy of its text, even if all are as long as the longest."""
        copied_bytes = self.rows * longest
        page_bytes = self._page_bytes(column)
        if copied_bytes <= 2 * page_bytes:
            return True
        share_of_limit = UNPACKED_MULTIPLE * self._options.max_bytes // len(self._text_columns)
        return copied_bytes <= min(_MAX_GROWTH * page_bytes + _SMALL_COLUMN_BYTES, share_of_limit)

    def _holds_only_indices(self, column: int) -> bool:
        return self._page_bytes(column) <= _MAX_INDEX_BYTES * self.rows

    def _longest_in_dictionaries(self, column: int) -> int | None:
        """The bytes of the longest value that a column can repeat. None if it cannot be read as a dictionary."""
        longest = 0
        for index, group in enumerate(self._groups):
            chunk = group.column(column)
            if any(encoding.startswith("DELTA") for encoding in chunk.encodings):
                return None
            if not any(encoding.endswith("DICTIONARY") for encoding in chunk.encodings) or group.num_rows == 0:
                continue
            # The first row brings the whole dictionary with it, unless that row is null.
            for batch in self._read(self._file_of_dictionaries, [column], range(index, index + 1), 1):
                if not pa.types.is_dictionary(batch.column(0).type):
                    return None
                lengths = value_lengths(batch.column(0).dictionary)
                longest = max(longest, int(lengths.max()) if len(lengths) else chunk.total_uncompressed_size)
                break
        return longest

    def _measure_text(self, column: int, known_bytes: int) -> int:
        """Adds a column's size to `known_bytes`, by reading it a little at a time and keeping none of it."""
        known_bytes -= self._declared_bytes(column)
        for index, group in enumerate(self._groups):
            longest_possible = max(group.column(column).total_uncompressed_size, 1)
            batch_rows = min(max(self._options.max_bytes // longest_possible, 1), 2**8)
            for batch in self._read(self._file, [column], range(index, index + 1), batch_rows):
                known_bytes += batch.get_total_buffer_size()
                self._options.check_unpacked(known_bytes)
        return known_bytes

    def _with_unread_columns(self, batch: Any) -> Any:
        if len(self._flat_leaves) == self._file.metadata.num_columns:
            return batch
        columns = _with_stand_ins(self.schema, dict(zip(batch.schema.names, batch.columns, strict=True)), len(batch))
        return pa.RecordBatch.from_arrays(columns, self.schema.names)


def _with_stand_ins(fields: Any, read: dict[str, Any], rows: int) -> list[Any]:
    """An array for each field. One that was not `read`, at any depth, is an empty struct, which takes no memory."""
    arrays = []
    for field in fields:
        array = read.get(field.name)
        if array is None:
            array = pa.Array.from_buffers(pa.struct([]), rows, [None])
        elif pa.types.is_struct(field.type):
            children = {child.name: values for child, values in zip(array.type, array.flatten(), strict=True)}
            names = [child.name for child in field.type]
            array = pa.StructArray.from_arrays(_with_stand_ins(field.type, children, rows), names)
        arrays.append(array)
    return arrays

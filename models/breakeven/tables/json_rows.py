"""Reads JSON and JSON Lines of records. Numbers are kept as written, so that none is rounded.

Inside this module, a ValueError's message is the clause that says what is wrong with the text.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from breakeven.errors import InvalidInput, quote
from breakeven.tables.json_columns import JsonColumns
from breakeven.tables.nesting import Record, flatten_record
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import key_of

_BATCH_ROWS = 5_000
_LINE = re.compile(r"(?P<content>[^\r\n]*)(?:\r\n?|\n|$)")
_LIST_OPENING = re.compile(r'\s*(?P<envelope>\{\s*"records"\s*:\s*)?\[\s*')
_AFTER_RECORD = re.compile(r"\s*(?:(?P<comma>,)\s*|\])")
_REMEDY = "Send a list of objects, or one whole object on each line."


def _build_record(pairs: list[tuple[str, Any]]) -> Record:
    """An object from its keys and values. A repeated key is refused, because one of its values would be lost."""
    record = dict(pairs)
    if len(record) < len(pairs):
        name, _ = Counter(name for name, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {quote(name)} stands twice in one object")
    return record


_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_build_record)


def read_json(text: str, options: ReadOptions) -> RawTable:
    """Reads one document: a list of records, bare or under a key, or the columns as pandas writes them."""
    try:
        opening = _LIST_OPENING.match(text)
        records = _stream_list(text, opening) if opening else _records_in_object(_DECODER.decode(text), options)
        return _build_table(records, text, options)
    except (ValueError, RecursionError) as error:
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
        raise InvalidInput("unreadable_file", f"The JSON cannot be read: {reason}.", remedy=_REMEDY) from None


def read_json_lines(text: str, options: ReadOptions) -> RawTable:
    """Reads an object from each line that is not blank. If the options report bad rows, a bad line is an empty row."""
    faults: dict[int, str] = {}
    line_numbers: list[int] = []

    def read_records() -> Iterator[Record]:
        for row, (line_number, line) in enumerate(_filled_lines(text, first_number=options.lines_before + 1)):
            line_numbers.append(line_number)
            try:
                yield _decode_line(line)
            except (ValueError, RecursionError) as error:
                bad_line = _bad_line(line, line_number, error)
                if not options.reports_bad_rows:
                    raise bad_line from None
                faults[row] = bad_line.detail
                yield {}

    table = _build_table(read_records(), text, options)
    table.faults = faults
    table.row_unit = "line"
    table.row_numbers = np.array(line_numbers, np.int64)
    return table


def _filled_lines(text: str, *, first_number: int) -> Iterator[tuple[int, str]]:
    for number, match in enumerate(_LINE.finditer(text), first_number):
        line = match["content"]
        if line.strip():
            yield number, line


def _decode_line(line: str) -> Record:
    record = _DECODER.decode(line)
    if not isinstance(record, dict):
        raise ValueError("it is another kind of value")
    if "\\u" in line:
        json.dumps(record, ensure_ascii=False).encode()  # raises for half a surrogate pair, which is no text
    return record


def _bad_line(line: str, number: int, error: Exception) -> InvalidInput:
    reason = f" ({error})" if type(error) is ValueError else ""  # our own clauses, and not the parser's
    if isinstance(error, RecursionError):
        reason = " (it is nested too deeply)"
    cause = f"Line {number} is not a JSON object{reason}: {quote(line, width=200)}."
    return InvalidInput("unreadable_file", cause, remedy=_REMEDY, parts={"line": number})


def _stream_list(text: str, opening: re.Match[str]) -> Iterator[Any]:
    """A list's items one at a time, because all of them as objects would take twenty times the text's memory."""
    position = opening.end()
    has_more = not text.startswith("]", position)
    if not has_more:
        position += 1
    while has_more:
        record, position = _DECODER.raw_decode(text, position)
        separator = _AFTER_RECORD.match(text, position)
        if separator is None:
            raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        position = separator.end()
        has_more = separator["comma"] is not None
        yield record
    rest = text[position:].strip()
    expected_rest = "}" if opening["envelope"] else ""
    if opening["envelope"] and rest.startswith(","):
        _DECODER.decode("{" + rest[1:])  # other keys, such as a count, are checked and passed over
    elif rest != expected_rest:
        raise json.JSONDecodeError("Extra data", text, position)


def _records_in_object(document: Record, options: ReadOptions) -> Iterable[Any]:
    """The records of a document that is one object, in any of the layouts that APIs and pandas write."""
    values = list(document.values())
    record_lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    needed = frozenset(options.needed_fields)
    if len(record_lists) == 1:  # {"items": [{...}, ...], "count": 2}, unless it is one record that has a list
        if _count_values(document, needed) > _count_values(record_lists[0][0], needed):
            return [document]
        return record_lists[0]
    all_are_lists = bool(values) and all(isinstance(value, list) for value in values)
    if all_are_lists and document.keys() - {"index"} == {"columns", "data"}:  # pandas' orient="split"
        return _records_from_rows(document["columns"], document["data"])
    if all_are_lists:  # {"amount": [1, 2], ...}
        return _records_from_columns(document)
    if values and all(isinstance(value, dict) and list(value) == list(values[0]) for value in values):
        if not all(key.isdecimal() for key in values[0]):
            if _count_values(document, needed):
                return [document]
            raise ValueError("its objects could be rows or columns")
        # pandas' orient="columns": {"amount": {"0": 1, "1": 2}, ...}
        return _records_from_columns({name: list(column.values()) for name, column in document.items()})
    return [document]


def _count_values(record: Record, names: frozenset[str]) -> int:
    """How many of `names` the record has, as something other than a list."""
    keys = {key_of(name) for name, value in flatten_record(record, names).items() if not isinstance(value, list)}
    return sum(key_of(name) in keys for name in names)


def _records_from_rows(header: list[Any], rows: list[Any]) -> Iterator[Record]:
    if not all(isinstance(row, list) and len(row) == len(header) for row in rows):
        raise ValueError("a row of its data does not fit its columns")
    names = [str(name) for name in header]
    return (_build_record(list(zip(names, row, strict=True))) for row in rows)


def _records_from_columns(columns: dict[str, list[Any]]) -> Iterator[Record]:
    if len({len(column) for column in columns.values()}) > 1:
        raise ValueError("its columns differ in length")
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _build_table(records: Iterable[Any], text: str, options: ReadOptions) -> RawTable:
    columns = JsonColumns(options)
    remaining = iter(records)
    while batch := list(islice(remaining, _BATCH_ROWS)):
        columns.add(batch)
    table = columns.table()
    table.json_text = text
    return table

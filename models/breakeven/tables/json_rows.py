"""JSON and JSON Lines of flat records. Numbers are kept as written, so that none is rounded."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, quote
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import as_text

Record = dict[str, Any]

_BATCH_ROWS = 5_000
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")
_OPENING = re.compile(r'\s*(\{\s*"records"\s*:\s*)?\[\s*')
_AFTER_RECORD = re.compile(r"\s*(?:(,)\s*|\])")
_SHAPE = "Send a list of flat objects, or one whole object on each line."


def _object(pairs: list[tuple[str, Any]]) -> Record:
    if len(record := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the key {quote(name)} stands twice in one object")
    return record


_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_object)


def read_json(text: str, options: ReadOptions) -> RawTable:
    """One document: a list of records, bare or under a key, or the columns as pandas writes them."""
    try:
        opening = _OPENING.match(text)
        return _table(_listed(text, opening) if opening else _records_of(_DECODER.decode(text)), options)
    except (ValueError, RecursionError) as error:
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
        raise InvalidInput("unreadable_file", f"The JSON cannot be read: {reason}. {_SHAPE}") from None


def read_json_lines(text: str, options: ReadOptions) -> RawTable:
    faults: dict[int, str] = {}

    def records() -> Iterator[Record]:
        lines = enumerate((line[1] for line in _LINE.finditer(text)), options.lines_before + 1)
        for row, (number, line) in enumerate(each for each in lines if each[1].strip()):
            try:
                yield _record(line)
            except (ValueError, RecursionError) as error:
                reason = f" ({error})" if type(error) is ValueError else ""
                faults[row] = f"Line {number} is not a JSON object{reason}: {quote(line, width=200)}. {_SHAPE}"
                if not options.reports_bad_rows:
                    raise InvalidInput("unreadable_file", faults[row]) from None
                yield {}

    table = _table(records(), options)
    table.faults = faults
    return table


def _record(line: str) -> Record:
    if not isinstance(record := _DECODER.decode(line), dict):
        raise ValueError("it is another kind of value")
    if "\\u" in line:
        json.dumps(record, ensure_ascii=False).encode()  # half a surrogate pair is no text
    return record


def _listed(text: str, opening: re.Match[str]) -> Iterator[Any]:
    """A record at a time, because all of them as objects would take twenty times the text's memory."""
    position, goes_on = opening.end(), True
    if text.startswith("]", position):
        position, goes_on = position + 1, False
    while goes_on:
        record, position = _DECODER.raw_decode(text, position)
        if (after := _AFTER_RECORD.match(text, position)) is None:
            raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        position, goes_on = after.end(), bool(after[1])
        yield record
    rest = text[position:].strip()
    if opening[1] and rest.startswith(","):
        _DECODER.decode("{" + rest[1:])  # other keys, such as a count
    elif rest != ("}" if opening[1] else ""):
        raise json.JSONDecodeError("Extra data", text, position)


def _records_of(document: Record) -> Iterable[Any]:
    values = list(document.values())
    lists = [each for each in values if isinstance(each, list) and each and isinstance(each[0], dict)]
    if len(lists) == 1:
        return lists[0]
    if document.keys() - {"index"} == {"columns", "data"} and all(isinstance(each, list) for each in values):
        if not all(isinstance(row, list) and len(row) == len(document["columns"]) for row in document["data"]):
            raise ValueError("a row of its data does not fit its columns")
        return (_object(list(zip(map(str, document["columns"]), row, strict=True))) for row in document["data"])
    if values and all(isinstance(each, dict) and list(each) == list(values[0]) for each in values):
        if not all(map(str.isdecimal, values[0])):
            raise ValueError("its objects could be rows or columns")
        values = [list(each.values()) for each in values]
    if values and all(isinstance(each, list) for each in values):
        if len(set(map(len, values))) > 1:
            raise ValueError("its columns differ in length")
        return (dict(zip(document, row, strict=True)) for row in zip(*values, strict=True))
    return [document]


def _table(records: Iterable[Any], options: ReadOptions) -> RawTable:
    names: dict[str, None] = {}
    batches, rows, remaining = [pl.DataFrame()], 0, iter(records)
    while batch := list(islice(remaining, _BATCH_ROWS)):
        if others := [place for place, record in enumerate(batch) if not isinstance(record, dict)]:
            raise ValueError(f"item {rows + others[0] + 1} is {quote(batch[others[0]])}, which is no object")
        names |= dict.fromkeys(name for record in batch for name in record)
        rows += len(batch)
        options.check_shape(rows, len(names))
        cells = {str(place): _cells(name, batch) for place, name in enumerate(names)}
        batches.append(pl.DataFrame(cells, height=len(batch)))
    "".join(names).encode()  # half a surrogate pair is no name
    table = RawTable.of(list(names), pl.concat(batches, how="diagonal"), decimal=".")
    table.rows, table.is_sparse = rows, True
    return table


def _cells(name: str, records: list[Record]) -> pl.Series:
    values = [record.get(name) for record in records]
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        raise InvalidInput(
            "nested_column", f"The field {quote(name)} holds a list or an object. Flatten it or remove it."
        )
    if bool in kinds:
        values = [None if value is None else as_text(value) for value in values]
    return pl.Series(values, dtype=pl.String)

"""JSON Lines: one flat object a line. Numbers are kept as written, so that none is rounded."""

from __future__ import annotations

import json
import re
from itertools import islice
from typing import Any

from breakeven.errors import InvalidInput, shown
from breakeven.frames import pl
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import as_text

_BATCH_ROWS = 5_000
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def read_json_lines(text: str, options: ReadOptions) -> RawTable:
    lines = ((number, line[1]) for number, line in enumerate(re.finditer(r"([^\r\n]*)(?:\r\n?|\n|$)", text), 1))
    records = (_record(number, line) for number, line in lines if line.strip())
    names: dict[str, None] = {}
    batches: list[pl.DataFrame] = []
    rows = 0
    while batch := list(islice(records, _BATCH_ROWS)):
        names |= dict.fromkeys(name for record in batch for name in record)
        rows += len(batch)
        options.check_shape(rows, len(names))
        cells = {str(place): _cells(name, batch) for place, name in enumerate(names)}
        batches.append(pl.DataFrame(cells, height=len(batch)))
    return RawTable.of(list(names), pl.concat(batches, how="diagonal"), decimal=".")


def _record(number: int, line: str) -> dict[str, Any]:
    try:
        record = _DECODER.decode(line)
        if "\\u" in line:
            json.dumps(record, ensure_ascii=False).encode()  # half a surrogate pair is no text
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InvalidInput(
            "unreadable_file",
            f"Line {number} is not a JSON object: {shown(line)}. JSON Lines has one whole object on each line.",
        )
    return record


def _cells(name: str, records: list[dict[str, Any]]) -> pl.Series:
    values = [record.get(name) for record in records]
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        raise InvalidInput(
            "nested_column", f"The field {shown(name)} holds a list or an object. Flatten it or remove it."
        )
    if bool in kinds:
        values = [None if value is None else as_text(value) for value in values]
    return pl.Series(values, dtype=pl.String)

"""A JSON body, `{"records": [...]}` -> rows for the kernels, by a decoder built for the model."""

import json
import re
import struct
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache, reduce
from operator import iconcat
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from breakeven._base.arrays import Floats
from breakeven.errors import MAX_FAULTS, Fault, InvalidInput, TooLarge, invalid_records, pointer, quote, quote_all
from breakeven.model.values import Reader
from breakeven.tables.spelling import key_of

PIECE_BYTES = 2**17
MAX_RECORD_BYTES = 2**22
MAX_RECORDS = 1_000_000
MAX_CELLS = 50_000_000

_BETWEEN_RECORDS = re.compile(rb"\}\s*,(?=\s*\{)")
_NEEDS_ESCAPES = re.compile(r'["\\\x00-\x1f]')
_SHAPE = 'Send {"records": [{"feature": value, ...}, ...]}.'

Unseen = dict[int, tuple[int, int]]  # by feature: the first record with a new category, and how many have one


class _Malformed(InvalidInput):
    pass


class RecordDecoder:
    def __init__(self, readers: Sequence[Reader], *, absent_is_missing: bool, cells_each: int = 0) -> None:
        """`cells_each` is what deciding a record takes, where that may be more than its fields."""
        self._readers = readers
        self.names = frozenset(reader.feature.name for reader in readers)
        self._absent_is_missing = absent_is_missing
        self._max_records = min(MAX_RECORDS, MAX_CELLS // max(len(readers), cells_each))
        self._coded = [(place, reader) for place, reader in enumerate(readers) if not _is_plain_number(reader)]
        self._categorical = [
            (place, reader.unseen_codes) for place, reader in self._coded if reader.feature.type == "category"
        ]
        self._decode_typed = _typed_decoder(readers, absent_is_missing)

    def pieces(self, body: bytes, unseen: Unseen) -> Iterator[tuple[bytes, Floats]]:
        """Smaller bodies and their rows, a piece at a time, so that no call holds the interpreter or much memory.

        A cut is tried between `}` and `{`. One that falls inside a record leaves the piece malformed,
        and then a longer piece is tried.
        """
        start, done, length = 0, 0, PIECE_BYTES
        while True:
            cut = _BETWEEN_RECORDS.search(body, start + length)
            stop = cut.start() + 1 if cut else len(body)
            if stop - start - length > MAX_RECORD_BYTES:
                raise TooLarge(
                    "record_too_large", f"A record is over {MAX_RECORD_BYTES:,} bytes, or no object. {_SHAPE}"
                )
            piece = b"".join([b'{"records":[' if start else b"", memoryview(body)[start:stop], b"]}" if cut else b""])
            try:
                rows = self.rows(piece, unseen, first=done)
            except _Malformed:
                if cut is None or length > MAX_RECORD_BYTES:
                    raise
                length *= 2
                continue
            yield piece, rows
            if cut is None:
                return
            start, done, length = cut.end(), done + len(rows), PIECE_BYTES

    def rows(self, body: bytes, unseen: Unseen, *, first: int = 0) -> Floats:
        """(records, features); adds to `unseen`. `first` numbers the body's first record in the whole request."""
        width = len(self._readers)
        try:
            records = self._decode_typed(body).records
            self.check_count(first + len(records))
            values: list[Any] = reduce(iconcat, map(astuple, records), [])
            if self._absent_is_missing and None in values:
                self._check_spelling(body)
            for place, reader in self._coded:
                values[place::width] = map(reader.__getitem__, values[place::width])
        except (ValueError, RecursionError):
            values = self._read_each(body, first)
        for place, unseen_codes in self._categorical:
            if not unseen_codes.isdisjoint(codes := values[place::width]):
                note_unseen(unseen, place, codes, first)
        try:
            flat = np.frombuffer(bytearray(struct.pack(f"{len(values)}d", *values)))
        except struct.error:  # None, which only NumPy turns into NaN
            flat = np.fromiter(values, np.float64, len(values))
        return flat.reshape(-1, width)

    def _check_spelling(self, body: bytes) -> None:
        """Raises ValueError if a field that seems absent may be there in another case."""
        keys = set().union(*records_in(body))
        if respelled(dict.fromkeys(keys - self.names), self.names).keys() & self.names:
            raise ValueError

    def check_count(self, records: int) -> None:
        if records > self._max_records:
            raise TooLarge("too_many_rows", f"Send at most {self._max_records:,} records in one request.")

    def _read_each(self, body: bytes, first: int) -> list[float]:
        """For values that need converting, such as "12.5", and for saying what is wrong."""
        records = records_in(body)
        self.check_count(first + len(records))
        values: list[float] = []
        faults: list[Fault] = []
        for number, record in enumerate(records, start=first):
            if isinstance(record, dict):
                values += self._read_record(respelled(record, self.names), number, faults)
            else:
                faults.append(Fault(pointer("records", number), f"A record is an object, not {quote(record)}."))
            if len(faults) >= MAX_FAULTS:
                break
        if faults:
            raise invalid_records(list(dict.fromkeys(faults))[:MAX_FAULTS])
        return values

    def _read_record(self, record: dict[str, object], number: int, faults: list[Fault]) -> Iterator[float]:
        for reader in self._readers:
            name = reader.feature.name
            if name not in record and not self._absent_is_missing:
                detail = f"{quote(name)} is absent. Send it, as null if it has no value."
                faults.append(Fault(pointer("records", number, name), detail))
                continue
            try:
                yield reader.read(record.get(name))
            except ValueError as expected:
                detail = f"{quote(name)} is {quote(record[name])}. Send {expected}, or null for no value."
                faults.append(Fault(pointer("records", number, name), detail))


def respelled(record: dict[str, Any], names: frozenset[str]) -> dict[str, Any]:
    """`record`, with each of `names` that it has only in another case or with outer spaces renamed to that."""
    if names <= record.keys():
        return record
    renames = _renames(tuple(record), names) if sum(map(len, record)) < 2**14 else _renames.__wrapped__(record, names)
    return {renames.get(key, key): value for key, value in record.items()} if renames else record


@lru_cache(maxsize=32)
def _renames(keys: Collection[str], names: frozenset[str]) -> dict[str, str]:
    wanted = {key_of(name): name for name in names.difference(keys)}
    found = [(key, wanted[key_of(key)]) for key in keys if key_of(key) in wanted]
    for name, count in Counter(name for _, name in found).most_common(1):
        if count > 1:
            spellings = quote_all(key for key, own in found if own == name)
            raise InvalidInput(
                "invalid_record", f"A record has {spellings}, and each could be {quote(name)}. Keep one."
            )
    return dict(found)


def note_unseen(unseen: Unseen, place: int, codes: Sequence[float], first: int) -> None:
    found = [number for number, code in enumerate(codes, start=first) if code < 0]
    earliest, count = unseen.get(place, (found[0], 0))
    unseen[place] = earliest, count + len(found)


def _is_plain_number(reader: Reader) -> bool:
    return reader.feature.type == "number"


def _typed_decoder(readers: Sequence[Reader], absent_is_missing: bool) -> Any:
    """Takes bodies whose numbers are JSON numbers, and raises ValueError on any other."""
    names = {f"f{place}": reader.feature.name for place, reader in enumerate(readers)}
    if any(map(_NEEDS_ESCAPES.search, names.values())):
        return _refuse  # msgspec cannot match such a key
    fields = []
    for field, reader in zip(names, readers, strict=True):
        kind: Any = float | None if _is_plain_number(reader) else str | int | float | None
        if reader.feature.flag:
            kind |= bool  # elsewhere a remembered 1 would answer for true
        fields.append((field, kind, None) if absent_is_missing else (field, kind))
    record: Any = msgspec.defstruct("Record", fields, rename=names, gc=False)
    request = msgspec.defstruct("Request", [("records", list[record])], forbid_unknown_fields=True)
    return msgspec.json.Decoder(request).decode


def _refuse(body: bytes) -> None:
    raise ValueError


def records_in(body: bytes) -> list[Any]:
    try:
        request = _any_json(body)
    except RecursionError:
        raise InvalidInput("invalid_json", f"The body is nested too deeply. {_SHAPE}") from None
    except ValueError as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else "it has bad UTF-8 or an overlong number"
        raise _Malformed(
            "invalid_json",
            f"The body is not JSON: {reason}. {_SHAPE} For a file of another kind, name its Content-Type.",
        ) from None
    if not isinstance(request, dict) or not isinstance(request.get("records"), list):
        raise InvalidInput("invalid_input", f"The body has no list of records. {_SHAPE}", at="/records")
    if others := [key for key in request if key != "records"]:
        raise InvalidInput(
            "invalid_input", f"The body has {quote_all(others)} beside the records. {_SHAPE}", at=pointer(others[0])
        )
    return list(request["records"])


def _any_json(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except ValueError:
        return json.loads(body)  # which reads NaN, so that the error can point at it

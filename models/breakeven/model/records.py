"""Turns a JSON body, `{"records": [...]}`, into rows for the kernels.

There are two paths. The fast one, in `record_structs`, takes records that are all flat or all nested. A body that it
refuses takes the slow one, which reads any JSON value by value: it converts text such as "12.5", matches names in
another case, and says what is wrong.
"""

import json
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from breakeven._base.arrays import Floats
from breakeven.errors import (
    MAX_FAULTS,
    Fault,
    InvalidInput,
    TooLarge,
    clip,
    clip_all,
    invalid_records,
    pointer,
    quote,
    quote_all,
)
from breakeven.model.misspelling import Misspelling, find_misspellings
from breakeven.model.record_structs import StructDecoder, build_struct_decoders
from breakeven.model.values import FeatureReader, NumberScreen
from breakeven.tables.nesting import flatten_record, keys_on_paths
from breakeven.tables.spelling import key_of

PIECE_BYTES = 2**17
MAX_RECORD_BYTES = 2**22
MAX_RECORDS = 1_000_000
MAX_CELLS = 50_000_000

_CACHED_KEY_CHARACTERS_LIMIT = 2**14  # bounds the memory that callers can make the cache of renames hold
_BETWEEN_RECORDS = re.compile(rb"\}\s*,(?=\s*\{)")
_SEND_RECORDS = 'Send {"records": [{"feature": value, ...}, ...]}.'


class UnseenCount(NamedTuple):
    """For one feature: the first record with a category that the model has not seen, and how many records have one."""

    first_record: int
    records: int


UnseenCounts = dict[int, UnseenCount]  # by the feature's index
Misspelt = dict[Misspelling, list[int]]  # the numbers of the records that have each


class _MalformedJson(InvalidInput):
    """The text is not JSON. For a piece of a body, that may only mean that it was cut in the wrong place."""


class RecordDecoder:
    """Decodes JSON bodies into rows that have a column for each of `readers`.

    `cells_per_record` is how many cells it takes to decide one record, where that may be more than its fields. It
    lowers the number of records that one request may have.
    """

    def __init__(self, readers: Sequence[FeatureReader], *, absent_is_missing: bool, cells_per_record: int = 0) -> None:
        self.names = frozenset(reader.feature.name for reader in readers)
        self._name_keys = keys_on_paths(self.names)
        self._readers = readers
        self._absent_is_missing = absent_is_missing
        self._optional_columns = [column for column, reader in enumerate(readers) if reader.feature.optional]
        self._may_lack_fields = absent_is_missing or bool(self._optional_columns)
        self._max_records = min(MAX_RECORDS, MAX_CELLS // max(len(readers), cells_per_record))
        features = [reader.feature for reader in readers]
        self._struct_decoders = build_struct_decoders(features, absent_is_missing=absent_is_missing)
        self.screen = NumberScreen(readers)

        # Each with its column: the readers whose values msgspec cannot give as floats, and those of categories.
        self._converting_readers = [
            (column, reader) for column, reader in enumerate(readers) if reader.feature.type != "number"
        ]
        self._category_readers = [
            (column, reader) for column, reader in enumerate(readers) if reader.feature.type == "category"
        ]

    def decode_in_pieces(
        self, body: bytes, unseen: UnseenCounts, misspelt: Misspelt | None = None
    ) -> Iterator[tuple[bytes, Floats]]:
        """Cuts a large body into smaller ones, and yields each with its rows. It adds to `unseen` and `misspelt`.

        So no single call holds the interpreter for long, or much memory. A cut is tried between a `}` and a `{`. One
        that falls inside a record leaves the piece malformed, and then a longer piece is tried.
        """
        start = 0
        records_so_far = 0
        min_length = PIECE_BYTES
        while True:
            cut = _BETWEEN_RECORDS.search(body, start + min_length)
            stop = len(body) if cut is None else cut.start() + len(b"}")
            if stop - start - min_length > MAX_RECORD_BYTES:
                raise TooLarge(
                    "record_too_large",
                    f"A record is over {MAX_RECORD_BYTES:,} bytes, or no object.",
                    remedy=_SEND_RECORDS,
                    parts={"limit": MAX_RECORD_BYTES},
                )

            opening = b"" if start == 0 else b'{"records":['
            closing = b"" if cut is None else b"]}"
            piece = b"".join([opening, memoryview(body)[start:stop], closing])
            try:
                rows = self.decode(piece, unseen, misspelt, first_record=records_so_far)
            except _MalformedJson:
                if cut is None or min_length > MAX_RECORD_BYTES:
                    raise
                min_length *= 2
                continue

            yield piece, rows
            if cut is None:
                return
            start = cut.end()
            records_so_far += len(rows)
            min_length = PIECE_BYTES

    def decode(
        self, body: bytes, unseen: UnseenCounts, misspelt: Misspelt | None = None, *, first_record: int = 0
    ) -> Floats:
        """Decodes a body into (records, features), and adds to `unseen` and `misspelt`.

        `first_record` is the number, in the whole request, of this body's first record.
        """
        # `values` is flat, record after record, so `values[column::width]` is one feature of every record.
        width = len(self._readers)
        unknown_keys: Collection[str] = ()  # looked for only where a field may be absent
        try:
            decoder, records = self._decode_structs(body)
            self.check_record_count(first_record + len(records))
            values = decoder.list_values(records)
            if self._may_lack_fields and self._lacks_a_value(values):
                unknown_keys = decoder.skipped_names(parse_records(body))
                if not self._name_keys.isdisjoint(map(key_of, unknown_keys)):
                    raise ValueError("only the slow path matches a name in another case, or at another path")
            for column, reader in self._converting_readers:
                values[column::width] = map(reader.__getitem__, values[column::width])
            rows = _as_rows(values, width)
            if self.screen.is_needed and not self.screen.apply(rows, values):
                raise ValueError("only the slow path says which value is too large")
        except (ValueError, RecursionError):
            loose_records = _parse_and_flatten(body, self.names)
            values = self._read_slowly(loose_records, first_record)
            rows = _as_rows(values, width)
            if self._absent_is_missing:
                unknown_keys = set().union(*loose_records) - self.names

        for column, reader in self._category_readers:
            codes = values[column::width]
            if not reader.unseen_codes.isdisjoint(codes):
                count_unseen(unseen, column, codes, first_record)
        if unknown_keys and misspelt is not None:
            misspellings = find_misspellings(sorted(unknown_keys), self.names)
            if misspellings:
                self._note_misspelt(misspellings, _parse_and_flatten(body, self.names), misspelt, first_record)
        return rows

    def _decode_structs(self, body: bytes) -> tuple[StructDecoder, list[Any]]:
        """The first decoder that takes the body, and the records that it gives."""
        for decoder in self._struct_decoders:
            try:
                return decoder, decoder.decode(body).records
            except msgspec.ValidationError:
                continue
        raise ValueError("only the slow path reads this body")

    def _lacks_a_value(self, values: list[Any]) -> bool:
        """Whether some record of the fast path has no value for a field that may be absent."""
        if self._absent_is_missing:
            return None in values
        return any(None in values[column :: len(self._readers)] for column in self._optional_columns)

    def check_record_count(self, records: int) -> None:
        """Raises TooLarge if one request may not have that many records."""
        if records > self._max_records:
            raise TooLarge(
                "too_many_rows",
                f"Send at most {self._max_records:,} records in one request.",
                parts={"limit": self._max_records},
            )

    def _note_misspelt(
        self, misspellings: list[Misspelling], records: list[dict[str, Any]], misspelt: Misspelt, first_record: int
    ) -> None:
        """Adds to `misspelt` each record that has the name of one of `misspellings`, and lacks its field."""
        misspellings_by_key = defaultdict(list)
        for misspelling in misspellings:
            misspellings_by_key[misspelling.name].append(misspelling)
        for number, record in enumerate(records, start=first_record):
            keys = sorted(misspellings_by_key.keys() & record)
            respelt = respell_keys(record, self.names) if keys else record
            for key in keys:
                for misspelling in misspellings_by_key[key]:
                    if misspelling.field not in respelt:
                        misspelt.setdefault(misspelling, []).append(number)

    def _read_slowly(self, records: list[Any], first_record: int) -> list[float]:
        """The slow path: returns the flat values, or raises an error that points to the first faults."""
        self.check_record_count(first_record + len(records))
        values: list[float] = []
        faults: list[Fault] = []
        for number, record in enumerate(records, start=first_record):
            if isinstance(record, dict):
                values += self._read_record(respell_keys(record, self.names), number, faults)
            else:
                faults.append(Fault(pointer("records", number), f"A record is an object, not {quote(record)}."))
            if len(faults) >= MAX_FAULTS:
                break
        if faults:
            distinct_faults = list(dict.fromkeys(faults))
            raise invalid_records(distinct_faults[:MAX_FAULTS])
        return values

    def _read_record(self, record: dict[str, object], number: int, faults: list[Fault]) -> list[float]:
        """Returns the values of one record that can be read, and adds a fault for each of the others."""
        values = []
        for reader in self._readers:
            name = reader.feature.name
            if name not in record and not (self._absent_is_missing or reader.feature.optional):
                detail = f"{quote(name)} is absent. Send it, as null if it has no value."
                faults.append(Fault(pointer("records", number, name), detail))
                continue
            try:
                values.append(reader.read(record.get(name)))
            except ValueError as expected:
                detail = f"{quote(name)} is {quote(record[name])}. Send {expected}, or null for no value."
                faults.append(Fault(pointer("records", number, name), detail))
        return values


def _as_rows(values: list[Any], width: int) -> Floats:
    """Flat values as (records, width), with NaN for None."""
    try:
        # This is quicker than NumPy's own conversion. The bytearray makes the array writable.
        flat = np.frombuffer(bytearray(struct.pack(f"{len(values)}d", *values)))
    except struct.error:  # there is a None, which only NumPy turns into NaN
        flat = np.fromiter(values, np.float64, len(values))
    return flat.reshape(-1, width)


def count_unseen(unseen: UnseenCounts, column: int, codes: Sequence[float], first_record: int) -> None:
    """Counts the unseen categories among one feature's `codes` into `unseen`. There must be at least one."""
    records = [number for number, code in enumerate(codes, start=first_record) if code < 0]
    earlier = unseen.get(column)
    if earlier is None:
        unseen[column] = UnseenCount(records[0], len(records))
    else:
        unseen[column] = UnseenCount(earlier.first_record, earlier.records + len(records))


def _parse_and_flatten(body: bytes, names: frozenset[str]) -> list[Any]:
    return [flatten_record(record, names) if isinstance(record, dict) else record for record in parse_records(body)]


def respell_keys(record: dict[str, Any], names: frozenset[str]) -> dict[str, Any]:
    """The record, with any key that is one of `names` in another case or with outer spaces renamed to that name.

    A name that the record also has exactly is left alone.
    """
    if names <= record.keys():
        return record
    if sum(map(len, record)) < _CACHED_KEY_CHARACTERS_LIMIT:
        renames = _find_renames_cached(tuple(record), names)
    else:
        renames = _find_renames(record, names)
    if not renames:
        return record
    return {renames.get(key, key): value for key, value in record.items()}


def read_fields(record: dict[str, Any], names: frozenset[str]) -> dict[str, Any]:
    """The record, with those of `names` that it has nested, or in another case, under exactly those names."""
    if names <= record.keys():
        return record
    return respell_keys(flatten_record(record, names), names)


def _find_renames(keys: Collection[str], names: frozenset[str]) -> dict[str, str]:
    """Maps each key that is another spelling of an absent name to that name."""
    absent_names = {key_of(name): name for name in names.difference(keys)}
    renames = {key: absent_names[key_of(key)] for key in keys if key_of(key) in absent_names}
    if len(set(renames.values())) < len(renames):
        contested_name, _ = Counter(renames.values()).most_common(1)[0]
        spellings = [key for key, name in renames.items() if name == contested_name]
        raise InvalidInput(
            "invalid_record",
            f"A record has {quote_all(spellings)}, and each could be {quote(contested_name)}.",
            remedy="Keep one.",
            parts={"field": clip(contested_name), "spellings": clip_all(spellings)},
        )
    return renames


# The records of one request mostly have the same keys.
_find_renames_cached = lru_cache(maxsize=32)(_find_renames)


def parse_records(body: bytes) -> list[Any]:
    """The items of a body's `records`, as plain JSON values. Raises InvalidInput for a body of another shape."""
    try:
        request = _decode_any_json(body)
    except RecursionError:
        raise InvalidInput("invalid_json", "The body is nested too deeply.", remedy=_SEND_RECORDS) from None
    except ValueError as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else "it has bad UTF-8 or an overlong number"
        raise _MalformedJson(
            "invalid_json",
            f"The body is not JSON: {reason}.",
            remedy=f"{_SEND_RECORDS} For a file of another kind, name its Content-Type.",
            parts={"reason": reason},
        ) from None

    if not isinstance(request, dict) or not isinstance(request.get("records"), list):
        raise InvalidInput("invalid_input", "The body has no list of records.", remedy=_SEND_RECORDS, at="/records")
    other_keys = [key for key in request if key != "records"]
    if other_keys:
        raise InvalidInput(
            "invalid_input",
            f"The body has {quote_all(other_keys)} beside the records.",
            remedy=_SEND_RECORDS,
            parts={"keys": clip_all(other_keys)},
            at=pointer(other_keys[0]),
        )
    return list(request["records"])


def _decode_any_json(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except ValueError:
        return json.loads(body)  # it also reads NaN, so that the error can point to the value

"""Reads the time, the keys and the amounts of records, as a matrix with a column for each `HistoryInput`."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Floats
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.model.form import Feature, HistoryInput
from breakeven.model.values import UNSEEN, FeatureReader, read_plain_number
from breakeven.tables.missing import MISSING_WORDS
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import key_of
from breakeven.tables.table import Table

KEY_BITS = 52  # so that a float holds a hash

_MAX_AMOUNT = 1e12  # a larger one counts as this, so that taking it out again leaves the others' digits
_MAX_NUMBER = 1e100
_TICKS_PER_SECOND = 1e6
_MISSING_KEYS = frozenset(MISSING_WORDS)


class KeyReader(FeatureReader):
    """Reads a key's values as hashes, which are keyed with `secret` and with the field's name."""

    def __init__(self, feature: Feature, secret: bytes, *, holds_numbers: bool = False) -> None:
        super().__init__(replace(feature, hashed=True))
        self._holds_numbers = holds_numbers
        self._hasher = hashlib.blake2b(key=secret, digest_size=8)
        self._hasher.update(key_of(feature.name).encode(errors="surrogatepass") + b"\0")

    def code_of_other(self, key: str) -> float:
        """A whole number below `UNSEEN`, as the codes of any hashed feature are. Stored histories depend on it."""
        if key in _MISSING_KEYS:
            return math.nan
        if self._holds_numbers:
            key = _respell_number(key)
        hasher = self._hasher.copy()
        hasher.update(key.encode(errors="surrogatepass"))
        return UNSEEN - 1 - (int.from_bytes(hasher.digest()) >> (64 - KEY_BITS))


def _respell_number(key: str) -> str:
    """A number as a column of numbers would give it. Digits stay digits, since a float may not hold them all."""
    if key.isdecimal():
        return key.lstrip("0") or "0"
    number = read_plain_number(key)
    return key if number is None else key_of(number)


class InputReader:
    """Reads `inputs` from records. `readers` give the floats that `standardise` takes."""

    def __init__(self, inputs: Sequence[HistoryInput], secret: bytes = b"") -> None:
        self.inputs = tuple(inputs)
        self.readers = [
            KeyReader(each.feature, secret, holds_numbers=each.holds_numbers)
            if each.role == "key"
            else FeatureReader(each.feature)
            for each in inputs
        ]
        self._scales = np.array([each.seconds_per_unit for each in inputs])
        self._limits = np.array([_MAX_AMOUNT if each.role == "amount" else _MAX_NUMBER for each in inputs])
        self._time_columns = np.flatnonzero([each.role == "time" for each in inputs])

    def standardise(self, encoded: Floats) -> Floats:
        """The values (records, inputs), with times in seconds."""
        values: Floats = np.clip(encoded * self._scales, -self._limits, self._limits)
        # Equal times must be equal floats, whether a table or JSON gave them.
        values[:, self._time_columns] = np.rint(values[:, self._time_columns] * _TICKS_PER_SECOND) / _TICKS_PER_SECOND
        return values

    def read_dataset(self, table: Table) -> Floats:
        """The values of a dataset's rows. An input that it has no column for is missing."""
        encoded = np.full((table.rows, len(self.readers)), np.nan)
        for index, reader in enumerate(self.readers):
            name = find_column(reader.feature.name, table.columns)
            if name is not None:
                column = Table({name: table.columns[name]}, [], table.notations, table.assumed_spellings)
                encoded[:, index] = encode_dataset_with_readers(column, [reader])[:, 0]
        return self.standardise(encoded)

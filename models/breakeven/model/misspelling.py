"""Finds the names that may be a field misspelt. They matter where an absent field is scored as missing."""

import difflib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from breakeven._base.quick import before_long_work
from breakeven.tables.options import MAX_NAME_LENGTH
from breakeven.tables.spelling import key_of

_MIN_SIMILARITY = 0.65  # "amt" and "amount" have 0.67
_MAX_COMPARISONS = 100_000  # bounds the time that a request's unknown names can take


class Misspelling(NamedTuple):
    """A field that is absent, and the unknown name that stands there and is like it."""

    field: str
    name: str


def find_misspellings(names: Sequence[str], fields: frozenset[str]) -> list[Misspelling]:
    """Each of `fields`, with each of `names` that is no field but is like it, in the order of `names`."""
    misspellings: list[Misspelling] = []
    for name in names[: _MAX_COMPARISONS // len(fields)]:
        if len(name) <= MAX_NAME_LENGTH:
            misspellings += _misspellings_by(name, fields)
    return misspellings


@lru_cache(maxsize=4096)
def _misspellings_by(name: str, fields: frozenset[str]) -> tuple[Misspelling, ...]:
    fields_by_key = _by_key(fields)
    if key_of(name) in fields_by_key:  # the field itself, in any case
        return ()
    before_long_work()  # a name that is not in the cache is compared with every field
    keys = difflib.get_close_matches(key_of(name), fields_by_key, cutoff=_MIN_SIMILARITY)
    return tuple(Misspelling(fields_by_key[key], name) for key in keys if not _are_relatives(key_of(name), key))


def _are_relatives(name: str, field: str) -> bool:
    """Whether dotted names are alike only by the parts that they share, as `device.os` and `device.age` are."""
    if field.startswith(f"{name}."):
        return True
    own_to_name = ".".join(part for part in name.split(".") if part not in field.split("."))
    own_to_field = ".".join(part for part in field.split(".") if part not in name.split("."))
    if not own_to_name or not own_to_field:  # the same field, at another depth
        return False
    return difflib.SequenceMatcher(None, own_to_field, own_to_name).ratio() < _MIN_SIMILARITY


@lru_cache(maxsize=32)
def _by_key(fields: frozenset[str]) -> dict[str, str]:
    return {key_of(field): field for field in sorted(fields)}

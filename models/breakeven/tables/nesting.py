"""Dotted names for the fields of nested objects: `{"card": {"country": "DE"}}` has the column `card.country`."""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import Any

from breakeven.errors import InvalidInput, clip, quote
from breakeven.tables.options import MAX_NAME_LENGTH
from breakeven.tables.spelling import key_of

MAX_OBJECT_FIELDS = 500

Record = dict[str, Any]


def dotted(parent: str, field: str) -> str:
    return f"{parent.strip()}.{field.strip()}"


def parents_of(name: str) -> Iterator[str]:
    """The objects that a name may lie in, outermost first: `a` and `a.b` for `a.b.c`."""
    return (name[:index] for index, character in enumerate(name) if character == "." and index > 0)


def keys_on_paths(names: Iterable[str]) -> frozenset[str]:
    """The `key_of` each name, and of each object that it may lie in."""
    return frozenset(key_of(each) for name in names for each in (name, *parents_of(name)))


def fields_of(parent: str, names: Iterable[str]) -> list[str]:
    """Those of `names` that lie in the object `parent`, whatever their case."""
    prefix = key_of(parent) + "."
    return [name for name in names if key_of(name).startswith(prefix)]


def is_map(names: Collection[str]) -> bool:
    """Whether an object's keys are data, going by their dotted `names`: there are too many, or one is too long."""
    return len(names) > MAX_OBJECT_FIELDS or any(len(name) > MAX_NAME_LENGTH for name in names)


def flatten_record(record: Record, names: frozenset[str]) -> Record:
    """The record, with the fields of each object that holds one of `names` added under their dotted names.

    Where such an object is null, so are the `names` within it. Other objects are not opened.
    """
    names_by_parent = _group_by_parent(names)
    if not names_by_parent:
        return record
    flat = dict(record)
    waiting = [item for item in record.items() if item[1] is None or type(item[1]) is dict]
    null_fields = []
    while waiting:
        parent, fields = waiting.pop()
        names_within = names_by_parent.get(parent) or names_by_parent.get(key_of(parent))
        if names_within is None:
            continue
        if fields is None:
            null_fields += names_within
            continue
        for field, value in fields.items():
            name = dotted(parent, field)
            if name in flat:
                raise given_twice(name)
            flat[name] = value
            if value is None or type(value) is dict:
                waiting.append((name, value))
    if null_fields:
        given = {key_of(name) for name in flat}
        flat |= dict.fromkeys(name for name in null_fields if key_of(name) not in given)
    return flat


@lru_cache(maxsize=256)
def _group_by_parent(names: frozenset[str]) -> dict[str, list[str]]:
    """The dotted names that lie in each object, by the key of that object's name."""
    names_by_parent: dict[str, list[str]] = {}
    for name in names:
        for parent in parents_of(name):
            names_by_parent.setdefault(key_of(parent), []).append(name)
    return names_by_parent


def given_twice(name: str) -> InvalidInput:
    return InvalidInput(
        "invalid_record",
        f"A record has {quote(name)} twice, since the fields of an object get dotted names.",
        remedy="Keep one.",
        parts={"field": clip(name)},
    )

"""The fast path for JSON records: msgspec decodes each into a struct that was built for the model's features."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from operator import attrgetter, iconcat
from typing import Any

import msgspec
from msgspec.structs import astuple

from breakeven.model.form import Feature
from breakeven.tables.nesting import Record, dotted, parents_of

_NEEDS_ESCAPES = re.compile(r'["\\\x00-\x1f]')
_PLAIN_VALUE = str | float | bool | None

Path = tuple[str, ...]  # the keys that lead to a value


class _ObjectStruct:
    """The struct for a record, or for an object in one.

    `paths` leads from that object to the feature of each column in it. `guards` gives types to keys that are not read,
    so that msgspec refuses a record which has its features elsewhere.
    """

    def __init__(
        self, paths: dict[int, Path], features: Sequence[Feature], required: Collection[str], guards: dict[str, Any]
    ) -> None:
        columns_by_key: dict[str, list[int]] = {}  # several columns may come of one text
        for column, path in paths.items():
            columns_by_key.setdefault(path[0], []).append(column)
        self.keys = frozenset(columns_by_key | guards)
        attributes = {key: f"f{number}" for number, key in enumerate(columns_by_key | guards)}

        self._value_getters: list[tuple[int, attrgetter[Any]]] = []
        self._objects: list[tuple[str, attrgetter[Any], _ObjectStruct]] = []
        fields: list[Any] = []
        for key, columns in columns_by_key.items():
            attribute = attributes[key]
            if len(paths[columns[0]]) == 1:
                value_type = _value_type(features[columns[0]])
                self._value_getters += [(column, attrgetter(attribute)) for column in columns]
            else:
                inner = _ObjectStruct({column: paths[column][1:] for column in columns}, features, required, {})
                value_type = inner.type | None
                self._objects.append((key, attrgetter(attribute), inner))
            is_required = any(features[column].name in required for column in columns)
            fields.append((attribute, value_type) if is_required else (attribute, value_type, None))
        fields += [(attributes[key], value_type, None) for key, value_type in guards.items()]

        json_names = {attribute: key for key, attribute in attributes.items()}
        self.type: Any = msgspec.defstruct("Record", fields, rename=json_names, gc=False, kw_only=True)
        self.null = self.type(**dict.fromkeys(json_names))
        self.is_row = not self._objects and len(fields) == len(paths)  # its fields are the columns, in order

    def fill(self, values: list[Any], width: int, objects: list[Any]) -> None:
        """Copies its columns into the flat `values`, from this object of each record."""
        for column, get_value in self._value_getters:
            values[column::width] = map(get_value, objects)
        for _, get_object, inner in self._objects:
            inner.fill(values, width, [each or inner.null for each in map(get_object, objects)])

    def skipped_names(self, objects: list[Record]) -> Iterator[str]:
        """The dotted names of the keys that it has no field for."""
        yield from set().union(*objects) - self.keys
        for key, _, inner in self._objects:
            inner_objects = [each[key] for each in objects if each.get(key)]
            yield from (dotted(key, name) for name in inner.skipped_names(inner_objects))


class StructDecoder:
    """Decodes the bodies that have each feature at its one path, and whose numbers are JSON numbers."""

    def __init__(
        self, paths: Sequence[Path], features: Sequence[Feature], required: Collection[str], guards: dict[str, Any]
    ) -> None:
        self._width = len(paths)
        self._record = _ObjectStruct(dict(enumerate(paths)), features, required, guards)
        records_type: Any = list[self._record.type]  # type: ignore[name-defined]
        request_type = msgspec.defstruct("Request", [("records", records_type)], forbid_unknown_fields=True)
        self.decode: Callable[[bytes], Any] = msgspec.json.Decoder(request_type).decode

    def list_values(self, records: list[Any]) -> list[Any]:
        """The values of decoded records, record after record."""
        if self._record.is_row:
            return reduce(iconcat, map(astuple, records), [])  # no loop in Python
        values = [None] * (len(records) * self._width)
        self._record.fill(values, self._width, records)
        return values

    def skipped_names(self, records: list[Record]) -> set[str]:
        """What it passed over in a body, which is given as plain JSON values."""
        return set(self._record.skipped_names(records))


def build_struct_decoders(features: Sequence[Feature], *, absent_is_missing: bool) -> list[StructDecoder]:
    """The decoders to try in turn: one for flat records, and one for nested ones if some names have dots."""
    names = [feature.name for feature in features]
    if any(_NEEDS_ESCAPES.search(name) for name in names):  # msgspec cannot match such a key
        return []
    required = {feature.name for feature in features if not (absent_is_missing or feature.optional)}
    parents = {parent for name in names for parent in parents_of(name)}
    # Without these guards, a nested field would pass for an absent one, and a dotted one for part of a null object.
    optional_parents = {parent for name in set(names) - required for parent in parents_of(name)}
    no_objects = dict.fromkeys(optional_parents.difference(names), _PLAIN_VALUE)
    decoders = [StructDecoder([(name,) for name in names], features, required, no_objects)]
    if parents and parents.isdisjoint(names):  # or else one key would be both a value and an object
        no_dotted_names = {name: None for name in names if "." in name}
        decoders.append(StructDecoder([tuple(name.split(".")) for name in names], features, required, no_dotted_names))
    return decoders


def _value_type(feature: Feature) -> Any:
    value_type: Any = (float | None) if feature.type == "number" else (str | int | float | None)
    # Only a flag takes true: since True == 1, a reader's cached 1 would also answer for it.
    return value_type | bool if feature.flag else value_type

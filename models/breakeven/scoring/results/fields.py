"""The fields of a result. To add one, add an entry to `OPTIONAL_FIELDS`: every format then carries it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from breakeven._base.arrays import Floats
from breakeven.decision.choice import BY_CLASS
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.model.explain import Reason
from breakeven.scoring.bad_rows import WARNING_COLUMN
from breakeven.scoring.batch import Batch


class CoreResult(msgspec.Struct, gc=False):
    """The fields that every result has, in the order of the rows that `choose` returns. JSON has null for NaN."""

    action: str
    probability: float
    model_probability: float
    threshold: float
    expected_cost: float


CORE_FIELDS = CoreResult.__struct_fields__


class ValueType(Enum):
    """What a field holds. Each format maps these to its own types."""

    TEXT = auto()
    NUMBER = auto()
    INTEGER = auto()
    FLAG = auto()
    REASONS = auto()


class Conditions(NamedTuple):
    """All that determines which fields a request's results have."""

    classes: tuple[str, ...]
    actions: tuple[str, ...]
    is_explained: bool
    is_logged: bool


@dataclass(frozen=True, kw_only=True, slots=True)
class ResultField:
    """A field that only some results have."""

    name: str
    type: ValueType
    applies: Callable[[Conditions], bool]
    # Gives a list with a value for each record in the slice. For a field with `keys`: an array, (keys, records).
    # None if only a replay has the field. JSON then leaves it out of a fresh result, and a table has null.
    read: Callable[[Batch, slice], Any] | None
    # For a field with a number for each class or action. JSON nests them, and other formats have a column `name.key`.
    keys: Callable[[Conditions], Sequence[str]] | None = None
    # A replay takes its values from the first decision, and lacks those that were not logged, unless this is set.
    describes_request: bool = False


def _is_multiclass(conditions: Conditions) -> bool:
    return len(conditions.classes) > 2


def _is_explained(conditions: Conditions) -> bool:
    return conditions.is_explained


def _is_logged(conditions: Conditions) -> bool:
    return conditions.is_logged


def _read_probabilities(batch: Batch, records: slice) -> Floats:
    class_count = len(batch.decider.compiled_policy.classes)
    return batch.decisions[BY_CLASS : BY_CLASS + class_count, records]


def _read_expected_costs(batch: Batch, records: slice) -> Floats:
    class_count = len(batch.decider.compiled_policy.classes)
    return batch.decisions[BY_CLASS + class_count :, records]


def _read_reasons(batch: Batch, records: slice) -> list[list[Reason]]:
    assert batch.explainer is not None
    rows = batch.rows() if batch.rows_with_history is None else batch.rows_with_history
    return batch.explainer.reasons(rows[records], lambda name: batch.values_sent(name, records))


def _read_replayed(batch: Batch, records: slice) -> list[bool]:
    replays = batch.annotations.replays
    indices = range(len(batch.logits))[records]
    return list(map(replays.__contains__, indices))


def _read_stored(batch: Batch, records: slice) -> list[bool]:
    return [batch.annotations.stored] * len(batch.logits[records])


# In the order in which JSON and tables give them, after the core fields.
OPTIONAL_FIELDS = (
    ResultField(
        name="probabilities",
        type=ValueType.NUMBER,
        applies=_is_multiclass,
        read=_read_probabilities,
        keys=lambda conditions: conditions.classes,
    ),
    ResultField(
        name="expected_costs",
        type=ValueType.NUMBER,
        applies=_is_explained,
        read=_read_expected_costs,
        keys=lambda conditions: conditions.actions,
    ),
    ResultField(name="reasons", type=ValueType.REASONS, applies=_is_explained, read=_read_reasons),
    ResultField(
        name="explored",
        type=ValueType.FLAG,
        applies=_is_logged,
        read=lambda batch, records: batch.annotations.explored[records],
    ),
    ResultField(name="revision", type=ValueType.INTEGER, applies=_is_logged, read=None),
    ResultField(
        name="id",
        type=ValueType.TEXT,
        applies=_is_logged,
        read=lambda batch, records: batch.annotations.ids[records],
        describes_request=True,
    ),
    ResultField(name="replayed", type=ValueType.FLAG, applies=_is_logged, read=_read_replayed, describes_request=True),
    ResultField(name="stored", type=ValueType.FLAG, applies=_is_logged, read=_read_stored, describes_request=True),
)

_KEYED_COLUMN_PREFIXES = tuple(f"{field.name}." for field in OPTIONAL_FIELDS if field.keys is not None)


class ResultColumn(NamedTuple):
    """A column of results in a format that cannot nest: a whole field, or one `key` of it."""

    name: str
    type: ValueType
    field_name: str
    key: str | None = None
    describes_request: bool = False  # as in `ResultField`
    is_from_log: bool = False  # a table has such columns after its warnings, and the others before them


class ResultLayout:
    """The fields that results have under some conditions, and the same as flat columns."""

    def __init__(self, conditions: Conditions) -> None:
        # With more than two classes or actions, the threshold is always NaN.
        self.has_threshold = len(conditions.classes) <= 2 and len(conditions.actions) <= 2
        self.optional_fields = [field for field in OPTIONAL_FIELDS if field.applies(conditions)]
        self.keys = {field.name: field.keys(conditions) for field in self.optional_fields if field.keys is not None}

        action, *numbers = CORE_FIELDS
        self.columns = [ResultColumn(action, ValueType.TEXT, action)]
        self.columns += [ResultColumn(name, ValueType.NUMBER, name) for name in numbers]
        without_log = conditions._replace(is_logged=False)
        for field in self.optional_fields:
            column = ResultColumn(
                name=field.name,
                type=field.type,
                field_name=field.name,
                describes_request=field.describes_request,
                is_from_log=not field.applies(without_log),
            )
            if field.keys is None:
                self.columns.append(column)
                continue
            for key in self.keys[field.name]:
                self.columns.append(column._replace(name=keyed_column_name(field.name, key), key=key))
        self._column_names = {column.name for column in self.columns}

    def reserves(self, column_name: str) -> bool:
        """Whether a table of results has a use for this name, so that no input column can be carried through by it."""
        if column_name in self._column_names or column_name == WARNING_COLUMN:
            return True
        return column_name.startswith(_KEYED_COLUMN_PREFIXES)


def keyed_column_name(field_name: str, key: str) -> str:
    """The name of the column that holds a field's value for one class or action."""
    return f"{field_name}.{key}"


def result_layout(compiled_policy: CompiledPolicy, *, is_explained: bool, is_logged: bool) -> ResultLayout:
    """The layout of a policy's results. The same conditions give the same object, which must not be changed."""
    return _build_layout(compiled_policy.classes, compiled_policy.costs.actions, is_explained, is_logged)


def layout_of(batch: Batch) -> ResultLayout:
    """The layout of a batch's results. Every request asks for it, so it goes straight to the cache."""
    compiled_policy = batch.decider.compiled_policy
    is_explained = batch.explainer is not None
    is_logged = batch.log_settings is not None
    return _build_layout(compiled_policy.classes, compiled_policy.costs.actions, is_explained, is_logged)


@lru_cache(maxsize=1024)
def _build_layout(
    classes: tuple[str, ...], actions: tuple[str, ...], is_explained: bool, is_logged: bool
) -> ResultLayout:
    return ResultLayout(Conditions(classes, actions, is_explained, is_logged))

"""The options that say what to learn from a table, and the checks of them that need no fitting."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from itertools import chain
from typing import Any, Literal

from breakeven.decision_log.bookkeeping import find_decision_weight
from breakeven.errors import InvalidInput, clip, pointer, quote, quote_all
from breakeven.tables.raw import find_column
from breakeven.tables.table import column_named

MIN_ROWS_PER_CLASS = 10
MAX_OUTCOME_DELAY_DAYS = 36_500
# A reserved column. Where it is filled, the row was picked for labelling, whatever the options say.
CHOSEN_FROM = "chosen_from"

Effort = Literal["fast", "default"]
ValidationChoice = Literal["auto", "random"]
Key = tuple[str, ...]  # the columns whose values together name an entity


@dataclass(frozen=True, kw_only=True)
class HistoryOptions:
    """The keys and amounts of a history. What is None is chosen."""

    keys: tuple[Key, ...] | None = None
    amounts: tuple[str, ...] | None = None

    @classmethod
    def from_setting(cls, setting: Mapping[str, Any]) -> HistoryOptions:
        """Reads the API's form, in which a key of one column is just its name."""
        keys = setting.get("keys")
        amounts = setting.get("amounts")
        return cls(
            keys=None if keys is None else tuple((key,) if isinstance(key, str) else tuple(key) for key in keys),
            amounts=None if amounts is None else tuple(amounts),
        )

    @property
    def columns(self) -> list[str]:
        """Each column that is named, once."""
        return list(dict.fromkeys(chain(*self.keys or (), self.amounts or ())))


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Which columns to learn from, and how. Costs are not among the options: they never enter a fit.

    An option that names one column (`target`, `group`, `time`, `weight`, `score_column`, `chosen`) is a *role*.
    """

    target: str
    positive: str | None = None
    features: tuple[str, ...] | None = None
    ignore: tuple[str, ...] | None = None
    prior: float | dict[str, float] | None = None
    seed: int = 0
    group: str | None = None
    time: str | None = None
    validation: ValidationChoice = "auto"
    outcome_delay_days: float | None = None
    labels_as_of: float | None = None  # in seconds since 1970; default: `uploaded_at`
    uploaded_at: float | None = None  # default: now
    weight: str | None = None
    score_column: str | None = None
    chosen: str | None = None
    effort: Effort = "default"
    strategy: str = "natural"
    strategy_options: dict[str, Any] | None = None
    monotone: dict[str, Literal[-1, 1]] | None = None
    history: HistoryOptions | bool | None = None  # False also says not to suggest it
    min_rows_per_class: int = MIN_ROWS_PER_CLASS

    def resolve_column_lists(self, columns: Collection[str]) -> TrainingOptions:
        """Returns these options with `features` or `ignore` spelled as in `columns`."""
        if self.features is not None and self.ignore is not None:
            raise InvalidInput("invalid_features", "Give features or ignore, not both.", at="/ignore")
        return replace(
            self,
            features=_resolve_column_list("features", self.features, columns),
            ignore=_resolve_column_list("ignore", self.ignore, columns),
        )

    def resolve_columns(self, columns: Collection[str]) -> TrainingOptions:
        """Returns these options with every column spelled as in `columns`, and checks that no two uses clash.

        Where `chosen` is not given and the reserved column is there, `chosen` becomes that column. So it is with
        `weight`, in a dataset that was made from decisions.
        """
        roles = {role: column_named(name, columns, at=pointer(role)) for role, name in self.roles().items()}
        resolved = self.resolve_column_lists(columns)
        features = resolved.features or ()
        for role, name in roles.items():
            _check_role(role, name, roles["target"], features)
        reserved = find_column(CHOSEN_FROM, columns)
        if reserved is not None:
            _check_role("chosen", reserved, roles["target"], features)

        resolved = replace(
            resolved,
            target=roles["target"],
            group=roles.get("group"),
            time=roles.get("time"),
            weight=roles.get("weight", find_decision_weight(columns)),
            score_column=roles.get("score_column"),
            chosen=roles.get("chosen", reserved),
        )
        if not resolved.candidate_columns(columns) and not self.history:
            raise InvalidInput(
                "no_features", f"No column is left to learn from, of {quote_all(columns)}.", at="/features"
            )
        return resolved

    def roles(self) -> dict[str, str]:
        """Returns the column of each role that is given."""
        column_by_role = {
            "target": self.target,
            "group": self.group,
            "time": self.time,
            "weight": self.weight,
            "score_column": self.score_column,
            "chosen": self.chosen,
        }
        return {role: name for role, name in column_by_role.items() if name is not None}

    def candidate_columns(self, columns: Collection[str]) -> list[str]:
        """Returns the columns that may become features, in the table's order."""
        if self.score_column is not None:
            return [self.score_column]
        if self.features is not None:
            return [name for name in columns if name in self.features]
        excluded = {*self.roles().values(), find_column(CHOSEN_FROM, columns)}
        if self.ignore is not None:
            excluded.update(self.ignore)
        return [name for name in columns if name not in excluded]


def read_instant(value: str | date) -> float:
    """Returns a date or time as seconds since 1970. One with no offset is UTC. Raises ValueError for anything else."""
    try:
        instant = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value.strip())
        return instant.replace(tzinfo=instant.tzinfo or UTC).timestamp()
    except (AttributeError, OverflowError, ValueError):
        raise ValueError("Give a date or time such as 2024-03-31 or 2024-03-31T18:00:00Z") from None


def _resolve_column_list(
    option: str, names: tuple[str, ...] | None, columns: Collection[str]
) -> tuple[str, ...] | None:
    if names is None:
        return None
    return tuple(column_named(name, columns, at=pointer(option, index)) for index, name in enumerate(names))


def _check_role(role: str, name: str, target: str, features: tuple[str, ...]) -> None:
    """Refuses a column that would give the label away as a feature, and a second role for the target."""
    if name in features and role in ("target", "weight", "chosen"):
        use = "marks chosen rows" if role == "chosen" else f"is the {role}"
        raise InvalidInput(
            "invalid_features",
            f"{quote(name)} {use}.",
            remedy="Take it out of features.",
            parts={"column": clip(name), "option": role},
            at="/features",
        )
    if role != "target" and name == target:
        raise InvalidInput(
            "invalid_features",
            f"{quote(name)} is the target.",
            remedy=f"Name another {role}.",
            parts={"column": clip(name), "option": role},
            at=pointer(role),
        )

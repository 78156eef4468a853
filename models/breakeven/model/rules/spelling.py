"""Categories as the user's table spells them. A model knows only their keys."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from breakeven._base.lazy_imports import pl
from breakeven.model.form import Feature
from breakeven.model.rule_form import Among, Condition, Rule
from breakeven.tables.spelling import as_text, key_of
from breakeven.tables.table import Table, column_named


def spellings(column: pl.Series) -> dict[str, str]:
    """The commonest spelling of each key."""
    counts = column.drop_nulls().alias("value").value_counts().sort("count", "value", descending=[False, True])
    return {key_of(value): as_text(value) for value in counts["value"]}


class Spelling:
    def __init__(self, table: Table, features: Sequence[Feature]) -> None:
        self._table, self._features = table, features
        self._known: dict[int, dict[str, str]] = {}

    def rule(self, rule: Rule) -> Rule:
        conditions, *unless = (tuple(map(self.condition, each)) for each in (rule.conditions, *rule.unless))
        return replace(rule, conditions=conditions, unless=tuple(unless))

    def condition(self, condition: Condition) -> Condition:
        if not isinstance(condition, Among):
            return condition
        place, feature = condition.feature, self._features[condition.feature]
        if place not in self._known:
            self._known[place] = spellings(self._table.columns[column_named(feature.name, self._table.columns, at="")])
        keys = [feature.categories[position] for position in condition.positions]
        return replace(condition, names=tuple(self._known[place].get(key, key) for key in keys))

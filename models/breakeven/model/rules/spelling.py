"""Gives a rule's categories the spelling that they have in the user's table. A model knows only their keys."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from breakeven._base.lazy_imports import pl
from breakeven.model.form import Feature
from breakeven.model.rule_form import CategoryCondition, Condition, Rule
from breakeven.tables.spelling import as_text, key_of
from breakeven.tables.table import Table, column_named


def commonest_spellings(column: pl.Series) -> dict[str, str]:
    """The commonest spelling of each key in a column. Of equally common ones, the first in sort order."""
    counts = column.drop_nulls().alias("value").value_counts()
    best_last = counts.sort("count", "value", descending=[False, True])
    return {key_of(value): as_text(value) for value in best_last["value"]}


class RuleSpeller:
    """Fills in the `names` of conditions on categories, from the table that the rules were learnt on."""

    def __init__(self, table: Table, features: Sequence[Feature]) -> None:
        self._table = table
        self._features = features
        self._spellings_by_feature: dict[int, dict[str, str]] = {}

    def spell_rule(self, rule: Rule) -> Rule:
        """A copy of the rule in which every category has its name."""
        conditions = self._spell_all(rule.conditions)
        exceptions = tuple(self._spell_all(exception) for exception in rule.unless)
        return replace(rule, conditions=conditions, unless=exceptions)

    def spell_condition(self, condition: Condition) -> Condition:
        """The condition with its categories' names, if it has categories."""
        if not isinstance(condition, CategoryCondition):
            return condition
        spelling_by_key = self._spellings_of(condition.feature)
        categories = self._features[condition.feature].categories
        keys = [categories[position] for position in condition.positions]
        return replace(condition, names=tuple(spelling_by_key.get(key, key) for key in keys))

    def _spell_all(self, conditions: Sequence[Condition]) -> tuple[Condition, ...]:
        return tuple(self.spell_condition(condition) for condition in conditions)

    def _spellings_of(self, feature_index: int) -> dict[str, str]:
        if feature_index not in self._spellings_by_feature:
            name = column_named(self._features[feature_index].name, self._table.columns, at="")
            self._spellings_by_feature[feature_index] = commonest_spellings(self._table.columns[name])
        return self._spellings_by_feature[feature_index]

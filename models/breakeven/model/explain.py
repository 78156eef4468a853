"""Which features moved a record's score most.

A feature's effect is the record's log-odds of the positive class, less their mean when that feature alone
takes typical values. For a model without interactions these are its Shapley values.
"""

from collections.abc import Iterator
from functools import cached_property

import msgspec
import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.rules.trees import Firing, Worded
from breakeven.model.scorer import Scorer

TYPICAL_VALUES = 12
REASONS = 5

_CHUNK_CELLS = 2**18


class Reason(msgspec.Struct, omit_defaults=True):
    feature: str
    effect: float
    rule: str | None = None

    def __str__(self) -> str:
        return f"{self.feature} {self.effect:+.3g}" + (f" (rule: {self.rule})" if self.rule else "")


def typical_values(rows: Floats, weights: Floats) -> Floats:
    """(features, TYPICAL_VALUES): evenly spaced quantiles of each column, with missing values in their share."""
    shares = (np.arange(TYPICAL_VALUES) + 0.5) / TYPICAL_VALUES
    typical = []
    for column in rows.T:
        order = np.argsort(column, kind="stable")
        reached = np.cumsum(weights[order])
        typical.append(column[order[np.searchsorted(reached, shares * reached[-1])]])
    return np.array(typical)


def rows_to_explain(features: int) -> int:
    """Enough for importances. Each row costs the square of the number of features."""
    return min(max(2**25 // (TYPICAL_VALUES * features**2), TYPICAL_VALUES), 500)


class Explainer:
    def __init__(self, scorer: Scorer, typical: Floats) -> None:
        self._scorer = scorer
        distinct = [np.unique(values, return_counts=True) for values in typical]
        self._features = np.repeat(np.arange(len(typical)), [len(values) for values, _ in distinct])
        self._values, counts = (np.concatenate(part) for part in zip(*distinct, strict=True))
        self._shares = counts / typical.shape[1]
        self._starts = np.searchsorted(self._features, np.arange(len(typical)))

    def reasons(self, rows: Floats) -> list[list[Reason]]:
        """For each record, the rules that fired, then the largest effects. A positive one raised its probability."""
        fired = self._rules.fired(rows) if self._scorer.rules else [[]] * len(rows)
        return [self._reasons(*each) for each in zip(self._each_effects(rows), fired, strict=True)]

    def importances(self, rows: Floats) -> list[float]:
        """Each feature's mean absolute effect on these records."""
        return list(np.abs(list(self._each_effects(rows))).mean(axis=0))

    @cached_property
    def _rules(self) -> Firing:
        return Firing(self._scorer.rules, self._scorer.features)

    def _reasons(self, effects: Floats, fired: list[Worded]) -> list[Reason]:
        """A rule goes with that of its features which moved the score most, and which no earlier rule has taken."""
        chosen: list[tuple[int, str | None]] = []
        taken: set[int] = set()
        for rule in fired[:REASONS]:
            place = max(rule.features, key=lambda own: (own not in taken, effects[own]))
            chosen.append((place, rule.text))
            taken.add(place)
        largest = np.argsort(-np.abs(effects), kind="stable")[:REASONS]
        chosen += [(place, None) for place in largest if effects[place] and place not in taken]
        return [
            Reason(self._scorer.features[place].name, float(effects[place]), text) for place, text in chosen[:REASONS]
        ]

    def _each_effects(self, rows: Floats) -> Iterator[Floats]:
        rows = rows[:, : len(self._starts)]
        step = max(_CHUNK_CELLS // (len(self._values) * rows.shape[1]), 1)
        for start in range(0, len(rows), step):
            yield from self._effects(rows[start : start + step])

    def _effects(self, rows: Floats) -> Floats:
        altered = np.repeat(rows[:, None, :], len(self._values), axis=1)
        altered[:, np.arange(len(self._values)), self._features] = self._values
        moved = self._log_odds(rows)[:, None] - self._log_odds(altered.reshape(-1, rows.shape[1])).reshape(
            len(rows), -1
        )
        return np.add.reduceat(moved * self._shares, self._starts, axis=1)

    def _log_odds(self, rows: Floats) -> Floats:
        logits = self._scorer.logits(rows)
        return np.asarray(logits[:, -1] - np.logaddexp.reduce(logits[:, :-1], axis=1))

"""Ways in which features change while no prior does. Each takes encoded rows, and gives rows of the same labels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from breakeven._base.arrays import Floats, Ints
from breakeven.model.scorer import Scorer

_PROBED_ROWS = 2000


@dataclass(frozen=True)
class Rows:
    """`numbers` are the places of the numeric features, the one that the score depends on most first."""

    values: Floats
    labels: Ints
    numbers: list[int]

    def with_columns(self, places: list[int], columns: Floats | float) -> Floats:
        values = self.values.copy()
        values[:, places] = columns
        return values


def ranked_numbers(scorer: Scorer, values: Floats) -> list[int]:
    probes = values[:_PROBED_ROWS]
    plain = scorer.logits(probes)

    def effect(place: int) -> float:
        swapped = probes.copy()
        swapped[:, place] = probes[::-1, place]
        return float(np.abs(scorer.logits(swapped) - plain).mean())

    return sorted((i for i, each in enumerate(scorer.features) if each.type != "category"), key=effect, reverse=True)


def _lost(rows: Rows, rng: Generator) -> Floats:
    return rows.with_columns(rows.numbers[:1], np.nan)


def _rescaled(rows: Rows, rng: Generator) -> Floats:
    return rows.with_columns(rows.numbers[:1], 3 * rows.values[:, rows.numbers[:1]])


def _one_moved(rows: Rows, rng: Generator) -> Floats:
    column = rows.values[:, rows.numbers[:1]]
    return rows.with_columns(rows.numbers[:1], column + np.nanstd(column))


def _all_moved(rows: Rows, rng: Generator) -> Floats:
    columns = rows.values[:, rows.numbers]
    return rows.with_columns(rows.numbers, columns + 0.5 * np.nanstd(columns, axis=0))


def _noisy(rows: Rows, rng: Generator) -> Floats:
    columns = rows.values[:, rows.numbers]
    return rows.with_columns(rows.numbers, columns + np.nanstd(columns, axis=0) * rng.normal(size=columns.shape))


def _narrowed(rows: Rows, rng: Generator) -> Floats:
    """Each row below its class's median of the main feature gives way to one above it."""
    main = np.nan_to_num(rows.values[:, rows.numbers[0]])
    chosen = np.arange(len(rows.labels))
    for label in (0, 1):
        own = np.flatnonzero(rows.labels == label)
        lower, upper = np.array_split(own[np.argsort(main[own], kind="stable")], 2)
        chosen[lower] = rng.choice(upper, len(lower))
    return rows.values[chosen]


DRIFTS: dict[str, Callable[[Rows, Generator], Floats]] = {
    "main feature goes missing": _lost,
    "main feature times 3": _rescaled,
    "main feature up 1 s.d.": _one_moved,
    "every number up 0.5 s.d.": _all_moved,
    "noise of 1 s.d. on every number": _noisy,
    "only the main feature's upper half comes": _narrowed,
}

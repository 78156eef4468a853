"""Which labels would most lessen the doubt about a model's log-odds, at the rows where that doubt is costly.

The model's error is taken as a Gaussian process over the features, and a label as an observation of it with precision
p(1 - p). Rows are picked one at a time, each given those before it, so a row like an earlier one adds little.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from breakeven._base.arrays import Floats
from breakeven.model.form import Feature
from breakeven.training.preprocessing.axes import drop_missing

_MOST_FEATURES, _MOST_LEVELS, _MOST_INPUTS, _CENTRES = 48, 12, 120, 160
_LENGTH = 1.5  # of the Matérn 3/2 kernel, where rows lie 1 from their mean
_INDICATOR_HEIGHT = 1.5
_BLOCK_ROWS = 10_000
_TWIN_WORTH = 1e-4


class Space:
    """Rows as points, and as terms (a level, slopes and local bumps) whose coefficients start standard normal."""

    def __init__(self, features: Sequence[Feature], rows: Floats, importances: Floats, rng: Generator) -> None:
        """`rows` are a sample, in random order. Distance stretches the features of high `importances`."""
        self._rows, self._features = rows, features
        self._places = np.argsort(-importances, kind="stable")[:_MOST_FEATURES].tolist()
        self._emphasis = np.sqrt(importances / (importances.mean() + 1e-12) + 0.2)
        inputs = self._inputs(rows)
        self._kept, self._means = np.argsort(-inputs.var(axis=0), kind="stable")[:_MOST_INPUTS], inputs.mean(axis=0)
        self._scale = 1 / np.sqrt(inputs.var(axis=0)[self._kept].sum() + 1e-6)
        self._centres = np.unique(self.points(rows[rng.permutation(len(rows))[:_CENTRES]]), axis=0)
        strengths, directions = np.linalg.eigh(self._nearness(self._centres))
        self._bumps = directions[:, strengths > 1e-4] / np.sqrt(strengths[strengths > 1e-4])

    def points(self, rows: Floats) -> Floats:
        return np.asarray((self._inputs(rows) - self._means)[:, self._kept] * self._scale)

    def terms(self, points: Floats) -> Floats:
        return np.column_stack([np.ones(len(points)), points, self._nearness(points) @ self._bumps])

    def moments(self, rows: Floats, weights: Floats) -> Floats:
        """(terms, terms): the weighted sum of each row's terms times themselves."""
        total = np.zeros((1 + len(self._kept) + self._bumps.shape[1],) * 2)
        for start in range(0, len(rows), _BLOCK_ROWS):
            part = slice(start, start + _BLOCK_ROWS)
            block = self.terms(self.points(rows[part])) * np.sqrt(weights[part, None])
            total += block.T @ block
        return total

    def spacing(self, count: int) -> float:
        """The mean distance from each of that many random rows to the nearest other."""
        points = self.points(self._rows[: max(count, 20)])
        return float(np.sort(cdist(points[:200], points))[:, :2].max(axis=1).mean())

    def _nearness(self, points: Floats) -> Floats:
        distances = np.sqrt(3) * cdist(points, self._centres) / _LENGTH
        return np.asarray((1 + distances) * np.exp(-distances))

    def _inputs(self, rows: Floats) -> Floats:
        columns = []
        for place in self._places:
            known, own, emphasis = drop_missing(self._rows[:, place]), rows[:, place], self._emphasis[place]
            marks = [np.isnan(own)]
            if self._features[place].type == "category":
                levels, counts = np.unique(known, return_counts=True)
                marks += [own == level for level in levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]]
            elif len(known):
                columns.append(emphasis * np.where(marks[0], 0, _tamed(own, known)))
            columns += [_INDICATOR_HEIGHT * emphasis * mark for mark in marks]
        return np.column_stack(columns)


def _tamed(x: Floats, known: Floats) -> Floats:
    """Of about unit scale, with long tails drawn in. Ranks would spread out a crowd of rows that are nearly alike."""
    centre = np.median(known)
    spread = np.abs(known - centre).mean() or 1.0
    bent, own = (np.arcsinh((each.clip(known.min(), known.max()) - centre) / spread) for each in (known, x))
    return np.asarray(own / (bent.std() or 1.0)).clip(-4, 4)


class Design:
    """`known` are the moments of the labelled rows, weighted by their precisions.

    `stakes` are those of the rows to be decided, weighted by what doubt costs there.
    """

    def __init__(self, space: Space, known: Floats, stakes: Floats) -> None:
        self._space, self._known, self._stakes = space, known, stakes

    def picks(self, rows: Floats, precisions: Floats, preferences: Floats, size: int) -> Iterator[tuple[int, float]]:
        """`size` of the rows, best first, each with what its label adds to those before it, times its preference.

        A row counts for less still if it lies nearer to an earlier pick than half of what random picks would.
        """
        points, stakes = self._space.points(rows), self._stakes
        terms, lengths = self._space.terms(points), np.square(points).sum(axis=1)
        covariance = np.linalg.inv(self._known + np.eye(len(stakes)))
        spread = terms @ covariance
        variances, reach = (spread * terms).sum(axis=1), (spread @ stakes * spread).sum(axis=1)
        room, novelty = (self._space.spacing(size) / 2) ** 2 + 1e-9, np.ones(len(rows))
        for _ in range(size):
            gains = novelty * preferences * precisions * reach.clip(0) / (1 + precisions * variances)
            best = int(np.where(novelty > 0, gains, -1).argmax())
            yield best, float(gains[best])
            learned = covariance @ terms[best] * np.sqrt(precisions[best] / (1 + precisions[best] * variances[best]))
            weighed = stakes @ learned
            shared, pulled = terms @ learned, terms @ (covariance @ weighed)
            reach += shared * (shared * (learned @ weighed) - 2 * pulled)
            variances -= shared**2
            covariance -= np.outer(learned, learned)
            apart = (lengths + lengths[best] - 2 * points @ points[best]) / room
            novelty = np.minimum(novelty, apart.clip(_TWIN_WORTH))
            novelty[best] = 0

"""Measures of probabilities that need no cut. Rankings are of the positive class against the rest."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Ranking:
    """The weight of positives and of negatives at or above each distinct score, from an infinite one down."""

    scores: Floats
    positives: Floats
    negatives: Floats

    @classmethod
    def of(cls, scores: Floats, is_positive: Flags, weights: Floats) -> Self:
        order = np.argsort(-scores)
        scores, is_positive, weights = scores[order], is_positive[order], weights[order]
        last = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
        positives, negatives = (np.cumsum(weights * side)[last] for side in (is_positive, ~is_positive))
        return cls(np.append(np.inf, scores[last]), np.append(0.0, positives), np.append(0.0, negatives))

    @property
    def recall(self) -> Floats:
        return np.asarray(self.positives / self.positives[-1])

    @property
    def false_positive_rate(self) -> Floats:
        return np.asarray(self.negatives / self.negatives[-1])

    @property
    def precision(self) -> Floats:
        """1 where nothing is flagged."""
        flagged = self.positives + self.negatives
        return np.divide(self.positives, flagged, out=np.ones_like(flagged), where=flagged > 0)

    def auc(self) -> float:
        return float(np.trapezoid(self.recall, self.false_positive_rate))

    def average_precision(self) -> float:
        return float(np.diff(self.recall) @ self.precision[1:])


def probability_metrics(probabilities: Floats, labels: Ints, weights: Floats) -> dict[str, float]:
    """`probabilities` is (rows, classes). Brier is half the summed squared error, as usual for two classes."""
    classes = probabilities.shape[1]
    ranking = Ranking.of(probabilities[:, -1], labels == classes - 1, weights)
    of_truth = probabilities[np.arange(len(labels)), labels]
    squared_error = (probabilities**2).sum(axis=1) - 2 * of_truth + 1
    return {
        "auc": ranking.auc(),
        "average_precision": ranking.average_precision(),
        "log_loss": float(np.average(-np.log(np.maximum(of_truth, 1e-300)), weights=weights)),
        "brier": float(np.average(squared_error, weights=weights) / 2),
    }

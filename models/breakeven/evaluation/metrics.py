"""Metrics of probabilities that need no threshold. A ranking is of the positive class against all the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints

_SMALLEST_PROBABILITY = 1e-300  # keeps the log loss finite


@dataclass(frozen=True)
class Ranking:
    """The weight of positives and of negatives that each threshold on a score would flag.

    `scores` are the distinct scores, highest first, after an infinite one that flags nothing. `positives` and
    `negatives` are the total weights at or above each, so their last entries are those of all rows.
    """

    scores: Floats
    positives: Floats
    negatives: Floats

    @classmethod
    def from_scores(cls, scores: Floats, is_positive: Flags, weights: Floats) -> Self:
        """Ranks rows by their scores."""
        order = np.argsort(-scores)
        scores = scores[order]
        is_positive = is_positive[order]
        weights = weights[order]
        last_of_each_score = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
        # Multiplying by a mask zeroes the weights of the other rows.
        positives = np.cumsum(weights * is_positive)[last_of_each_score]
        negatives = np.cumsum(weights * ~is_positive)[last_of_each_score]
        return cls(np.append(np.inf, scores[last_of_each_score]), np.append(0.0, positives), np.append(0.0, negatives))

    @property
    def flagged(self) -> Floats:
        """The total weight at or above each score."""
        return np.asarray(self.positives + self.negatives)

    @property
    def recall(self) -> Floats:
        return np.asarray(self.positives / self.positives[-1])

    @property
    def false_positive_rate(self) -> Floats:
        return np.asarray(self.negatives / self.negatives[-1])

    @property
    def precision(self) -> Floats:
        """The precision at each score. It is 1 where nothing is flagged."""
        flagged = self.flagged
        return np.divide(self.positives, flagged, out=np.ones_like(flagged), where=flagged > 0)

    def auc(self) -> float:
        """The area under the ROC curve."""
        return float(np.trapezoid(self.recall, self.false_positive_rate))

    def average_precision(self) -> float:
        """The mean of the precision at each score, weighted by the recall gained there."""
        return float(np.diff(self.recall) @ self.precision[1:])


def compute_probability_metrics(probabilities: Floats, labels: Ints, weights: Floats) -> dict[str, float]:
    """The AUC, average precision, log loss and Brier score of `probabilities`, which is (rows, classes)."""
    positive_index = probabilities.shape[1] - 1
    ranking = Ranking.from_scores(probabilities[:, positive_index], labels == positive_index, weights)
    row_losses = compute_row_losses(probabilities, labels)
    return {
        "auc": ranking.auc(),
        "average_precision": ranking.average_precision(),
        **{name: float(np.average(losses, weights=weights)) for name, losses in row_losses.items()},
    }


def compute_row_losses(probabilities: Floats, labels: Ints) -> dict[str, Floats]:
    """Each row's log loss and Brier score.

    The Brier score is half the squared error summed over classes, which for two classes is the usual one.
    """
    true_class_probabilities = probabilities[np.arange(len(labels)), labels]
    return {
        "log_loss": -np.log(np.maximum(true_class_probabilities, _SMALLEST_PROBABILITY)),
        "brier": ((probabilities**2).sum(axis=1) - 2 * true_class_probabilities + 1) / 2,
    }

"""Batches of new scores at a chosen prior, and what it costs to decide on them by some prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import logit

from breakeven._base.arrays import Floats, Ints
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.traffic.histogram import BIN_CENTRES, Histogram
from breakeven.traffic.reference import ReferenceDistribution

FACTORS = {"rate ÷ 4": 0.25, "unchanged": 1.0, "rate x 4": 4.0}

_HIGHEST_PRIOR = 0.8
_MOST_TAKEN = 0.9  # of a class's rows, on average, when none may come twice


class Pool:
    """Scored rows with labels, as counts by (class, bin)."""

    def __init__(self, counts: Floats) -> None:
        self.counts = counts
        self.sizes = counts.sum(axis=1)
        self.shares = counts / self.sizes[:, None]

    @classmethod
    def of(cls, scores: Floats, labels: Ints) -> Self:
        return cls(
            np.array([Histogram.from_probabilities(scores[labels[: len(scores)] == label]).counts for label in (0, 1)])
        )

    def draw(self, prior: float, records: int, rng: Generator) -> Floats:
        """With replacement, which is near enough to fresh rows only if the pool is far larger than the training set."""
        return rng.multinomial(records, np.array([1 - prior, prior]) @ self.shares).astype(np.float64)

    def deal(self, prior: float, rng: Generator) -> Floats:
        """As large a batch as the pool can give with no row twice."""
        records = int(_MOST_TAKEN * min(self.sizes / [1 - prior, prior]))
        positives = rng.binomial(records, prior)
        wanted = np.minimum([records - positives, positives], self.sizes).astype(np.int64)
        counts = self.counts.astype(np.int64)
        return np.asarray(sum(map(rng.multivariate_hypergeometric, counts, wanted)), np.float64)

    def costs(self, shift: float, prior: float, ratios: tuple[float, ...]) -> Floats:
        """The expected cost of a record at `prior`, for each ratio, when `shift` is added to the scores' log-odds."""
        tops = BIN_CENTRES + (BIN_CENTRES[1] - BIN_CENTRES[0]) / 2
        cleared, missed = (np.interp(-np.log(ratios) - shift, tops, np.cumsum(own), left=0) for own in self.shares)
        return np.asarray((1 - prior) * (1 - cleared) + prior * missed * ratios)


@dataclass(frozen=True)
class Subject:
    """A model, as the estimator sees it and as it really scores."""

    evidence: OutOfFoldPredictions
    ratios: tuple[float, ...]
    pool: Pool
    drifted: dict[str, Pool]

    @cached_property
    def reference(self) -> ReferenceDistribution:
        return ReferenceDistribution.from_out_of_fold(self.evidence)

    @cached_property
    def training_prior(self) -> float:
        return float(self.evidence.labels.mean())

    def times(self, factor: float) -> float:
        return min(factor * self.training_prior, _HIGHEST_PRIOR)

    def relative_cost(self, assumed: float, prior: float) -> float:
        """Of deciding by `assumed` where `prior` is true, over that of no correction; the mean over the ratios."""
        shift = logit(assumed) - logit(self.training_prior)
        return float(np.mean(self.pool.costs(shift, prior, self.ratios) / self.pool.costs(0, prior, self.ratios)))
